"""What a search and a fleet of clusters cost: `python -m bench.fleet`.

Every cluster is a context that leads to one control plane with the small data, so Drover does the work of a
real fleet while only one API server runs.
"""

import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from random import Random
from statistics import median

import click
import psutil

from bench import wire
from bench.dataset import DATASETS
from bench.report import figure
from bench.rig.contexts import context, write_contexts
from bench.rig.objects import APPS
from bench.rig.servers import Drover
from bench.rig.waiting import wait_for
from bench.speed import filled_plane, progress

REQUESTS = 500
QUIET_SECONDS = 20
RELEASE_SECONDS = 8
POD_PAGE = "/v1/pods?exclude=metadata.managedFields&pagesize=100"

Draw = Callable[[Random], str]

PAGES: dict[str, Draw] = {
    "/v1 page of pods": lambda rng: f"{POD_PAGE}&page={rng.randint(1, 10)}",
    "search, all types": lambda rng: f"/v1/search?page={rng.randint(1, 60)}",
    "search by name, all types": lambda rng: f"/v1/search?q={rng.choice(APPS)[rng.randrange(3) :]}",
    "search by name, pods": lambda rng: f"/v1/search?type=pod&q={rng.choice(APPS)[rng.randrange(3) :]}",
    "search for errors": lambda rng: "/v1/search?health=error",
    "search sorted by name": lambda rng: f"/v1/search?sort=metadata.name&q={rng.choice(APPS)}",
}


@contextmanager
def fleet(kubeconfig: Path, scratch: Path, attached: int, *args: str) -> Iterator[Drover]:
    contexts = {f"cluster-{number}": context(kubeconfig) for number in range(attached)}
    attach = [f"--attach={write_contexts(scratch / 'contexts', contexts)}"] if attached else []
    with Drover(kubeconfig, scratch / "drover", args=[*attach, *args]) as drover:
        yield drover


def load(drover: Drover, query: str = "") -> None:
    with drover.client() as client:
        wait_for(lambda: not client.get(f"/v1/search?{query}").json()["incomplete"], "loading", timeout=300)


def compare(drover: Drover, heading: str, pages: Mapping[str, tuple[str | None, Draw]]) -> None:
    """Each page has its user. They take turns, so that a busy moment slows all of them alike."""
    rng = Random("fleet")
    samples: dict[str, list[float]] = {name: [] for name in pages}
    with closing(wire.Connection(drover)) as connection:
        for _ in range(REQUESTS):
            for name, (user, draw) in pages.items():
                headers = "".join(f"{header}: {value}\r\n" for header, value in drover.headers(user))
                request = f"GET {draw(rng)} HTTP/1.1\r\nHost: 127.0.0.1\r\n{headers}\r\n".encode()
                began = time.perf_counter()
                wire.exchange([connection], [request])
                samples[name].append(time.perf_counter() - began)
    plain = median(next(iter(samples.values())))
    click.echo(f"| {heading} | First | p50 | Times the top row |\n| --- | --: | --: | --: |")
    for name, each in samples.items():
        times = " | ".join(figure(value, "ms") for value in (each[0], median(each)))
        click.echo(f"| {name} | {times} | {median(each) / plain:.1f} |")


def report_cost(name: str, drover: Drover) -> None:
    process = psutil.Process(drover.pid)
    before = sum(process.cpu_times()[:2])
    time.sleep(QUIET_SECONDS)
    share = (sum(process.cpu_times()[:2]) - before) / QUIET_SECONDS
    click.echo(f"| {name} | {figure(process.memory_info().rss, 'MB')} | {share:.1%} | {process.num_fds()} |")


@click.command()
@click.option("--only", type=click.Choice(["search", "cost"]), help="Print only this table.")
@click.option("--keep", type=click.Path(file_okay=False, path_type=Path), help="Keep the control plane here.")
def main(only: str | None, keep: Path | None) -> None:
    """Print Markdown tables of the speed of /v1/search, and of what idle and warm clusters cost."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory(prefix="bench-") as directory,
        filled_plane(keep or Path(directory, "plane"), DATASETS["small"]) as plane,
    ):
        scratch = Path(directory)
        if only != "cost":
            progress("Timing searches")
            with fleet(plane.kubeconfig, scratch, 2, "--warm=*") as drover:
                load(drover)
                compare(drover, "100 rows, 3 clusters", {name: (None, draw) for name, draw in PAGES.items()})
        if only == "search":
            return
        click.echo("\n| Besides `local` | Resident | CPU at rest | Open files |\n| --- | --: | --: | --: |")
        for name, attached in ("no cluster", 0), ("100 idle clusters", 100):
            with fleet(plane.kubeconfig, scratch, attached) as drover:
                load(drover, "cluster=local")
                report_cost(name, drover)
        with fleet(plane.kubeconfig, scratch, 12, "--warm=*") as drover:
            load(drover)
            report_cost("12 warm clusters", drover)
        with fleet(plane.kubeconfig, scratch, 12, f"--idle-seconds={RELEASE_SECONDS}") as drover:
            for name in "12 clusters, used and released", "the same, used and released again":
                load(drover)
                time.sleep(2 * RELEASE_SECONDS)
                report_cost(name, drover)


if __name__ == "__main__":
    main()
