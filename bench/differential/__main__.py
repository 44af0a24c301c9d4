"""python -m bench.differential --steve PATH"""

import signal
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from random import Random

import click

from bench.differential import world
from bench.differential.compare import Comparer
from bench.differential.deliberate import Cluster, Difference
from bench.differential.exchange import Case, Side
from bench.differential.reads import Reads, survey
from bench.differential.writes import Writes
from bench.rig.kube import Kube
from bench.rig.servers import Drover, ServerError, Steve
from bench.rig.waiting import wait_for
from gateway.embedded.plane import ControlPlane
from gateway.errors import SetupError

_SHARE_OF_WRITES = 0.15
_EXAMPLES = 2


def run(steve: Side, drover: Side, kube: Kube, requests: int, seed: int) -> int:
    """Print the report, and give the number of requests with a difference that no rule explains."""
    rng, kinds = Random(seed), survey(drover)

    def steve_has_loaded() -> bool:
        counts = steve.ask(Case("root", "/v1/counts")).body["data"][0]["counts"]
        return all(counts.get(id, {}).get("summary", {}).get("count") for id in kinds)

    wait_for(steve_has_loaded, "Steve to load every type", timeout=120, interval=0.5)
    comparer = Comparer(steve, drover, Cluster(kube, drover))
    reads, writes = Reads(rng, kinds), Writes(rng)
    write_count = round(requests * _SHARE_OF_WRITES)
    # Reads come first, while the cluster is at rest.
    cases = [
        *(reads.draw() for _ in range(requests - write_count)),
        *(writes.draw() for _ in range(write_count)),
    ]
    deliberate: Counter[str] = Counter()
    groups: dict[str, list[Difference]] = defaultdict(list)
    same = failed = 0
    for case in cases:
        findings = comparer.compare(case)
        deliberate.update({name for _, name in findings if name})
        unexplained = {_group(difference): difference for difference, name in findings if name is None}
        for group, difference in unexplained.items():
            groups[group].append(difference)
        same += not findings
        failed += bool(unexplained)

    click.echo("| Deliberate difference | Requests |\n|---|---|")
    for name, count in deliberate.most_common():
        click.echo(f"| `{name}` | {count} |")
    for group, differences in sorted(groups.items()):
        click.echo(f"\n{group}: {len(differences)} requests")
        for each in sorted(differences, key=lambda each: len(str(each.case)))[:_EXAMPLES]:
            click.echo(f"  {each.case}\n    at {each.rows[1].get('id', '')} {'.'.join(map(str, each.path))}")
            click.echo(f"    Steve:  {each.steve!r:.400}\n    Drover: {each.drover!r:.400}")
    click.echo(
        f"\n{requests} requests with seed {seed}, {write_count} of them writes: {same} answered alike, "
        f"{requests - same - failed} with deliberate differences only, {failed} with others."
    )
    return failed


def _group(difference: Difference) -> str:
    if difference.path == ("status",):
        return f"{difference.case.method} status {difference.steve} against {difference.drover}"
    steps = (
        step if isinstance(step, str) and step.replace(" ", "").isalpha() else "*" for step in difference.path
    )
    return f"{difference.case.method} {'.'.join(list(steps)[:4])}"


@click.command()
@click.option(
    "--steve",
    "binary",
    required=True,
    type=click.Path(exists=True, dir_okay=False, executable=True, path_type=Path),
    help="A Steve binary that listens on loopback only.",
)
@click.option("--requests", type=click.IntRange(1), default=2000, show_default=True)
@click.option("--seed", type=int, default=1, show_default=True)
def main(binary: Path, requests: int, seed: int) -> None:
    """Compare Drover's /v1 with Steve's on a control plane of its own.

    The exit status is 1 if they differ in a way that docs/differences.md does not list.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="differential-") as scratch,
            ControlPlane(Path(scratch, "plane"), controllers=False) as plane,
            Kube(plane.kubeconfig) as kube,
        ):
            world.fill(kube)
            with (
                Drover(plane.kubeconfig, Path(scratch, "drover")) as drover,
                Steve(binary, plane.kubeconfig) as steve,
                drover.anonymous() as to_drover,
                steve.anonymous() as to_steve,
            ):
                failed = run(Side(steve, to_steve, kube), Side(drover, to_drover, kube), kube, requests, seed)
    except (ServerError, SetupError, TimeoutError) as error:
        raise click.ClickException(str(error)) from error
    raise SystemExit(int(failed > 0))


if __name__ == "__main__":
    main()
