"""Time Drover, and Steve beside it, against one real control plane: `python -m bench.speed --help`.

First both servers run together on data at rest, and their answers are compared. That is also their first
start ever, which is not timed. Then each runs alone while pods change.
"""

import signal
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from statistics import median

import click
import httpx
import psutil
from websockets.exceptions import WebSocketException

from bench import chart, report
from bench.agreement import WrongAnswer
from bench.churn import Churn
from bench.copies import copy_pods
from bench.dataset import Dataset
from bench.measures import CROWD, Run
from bench.report import Result
from bench.rig.kube import Kube
from bench.rig.servers import Drover, Server, ServerError, Steve
from bench.rig.waiting import wait_for
from bench.rows import START, Row
from bench.scenarios import SCENARIOS, Scenario
from gateway.embedded.plane import ControlPlane
from gateway.errors import SetupError

STARTS = 5
# A crowd is left out where serving it once would take longer than this.
CROWD_SECONDS = 4
# Of all cores together. The changing pods alone take about a tenth.
QUIET_PERCENT = 30
PAGE = click.Path(exists=True, dir_okay=False, writable=True, path_type=Path)


def progress(text: str) -> None:
    click.echo(text, err=True)


@contextmanager
def filled_plane(directory: Path, data: Dataset) -> Iterator[ControlPlane]:
    """A control plane that holds `data`, filled now unless an earlier run left it in `directory`."""
    marker = directory / f"filled-{data.size}"
    if not marker.exists() and any(directory.glob("*")):
        raise click.ClickException(f"{directory} is neither empty nor filled with the {data.size} data")
    with ControlPlane(directory, controllers=False) as plane:
        if not marker.exists():
            progress(f"Filling {directory} with the {data.size} data")
            with Kube(plane.kubeconfig) as kube:
                data.fill(kube)
            if data.copies > 1:
                copy_pods(plane, directory, data.pod_count)
            marker.touch()
        yield plane


@contextmanager
def noting_problem(result: Result, doing: str) -> Iterator[None]:
    """Let the other rows go on when this one fails."""
    try:
        yield
    except (WrongAnswer, OSError, httpx.HTTPError, WebSocketException) as error:
        result.problem = f"{doing}: {error}"
        progress(f"  {result.row.name}: {result.problem}")


def check(servers: Sequence[Server], data: Dataset, results: list[Result]) -> None:
    progress(f"Checking the answers of {' and '.join(server.name for server in servers)}")
    with ExitStack() as stack:
        for server in servers:
            stack.enter_context(server)
            # Drover logs in on first use, which must not fall inside a timed start.
            server.headers()
        for result in results:
            if result.row.check:
                with noting_problem(result, "checking"):
                    result.row.check.verify(servers, data)


def take_turn(run: Run, results: list[Result]) -> None:
    name, ours = run.server.name, isinstance(run.server, Drover)
    progress(f"Timing {name}")
    sound = [result for result in results if not result.problem and (ours or not result.row.drover_only)]
    # An API server that has just started is still filling its own cache.
    with suppress(TimeoutError):
        wait_for(lambda: psutil.cpu_percent(1) < QUIET_PERCENT, "quiet cores", timeout=60)
    try:
        run.load(STARTS if any(result.row is START for result in sound) else 1)
        for result in sound:
            row = result.row
            with noting_problem(result, f"timing {name}"):
                samples = result.samples[name] = row.measure(run)
                progress(f"  {row.name}: {report.figure(row.statistic(samples), row.unit)}")
                if ours and row.floor:
                    result.floor = row.floor(run)
                if row.crowd and median(samples) * CROWD < CROWD_SECONDS:
                    result.crowded[name] = row.crowd(run)
    finally:
        run.server.stop()


def compare(data: Dataset, rows: Sequence[Row], steve: Path | None, keep: Path | None) -> list[Result]:
    results = [Result(row) for row in rows]
    with (
        tempfile.TemporaryDirectory(prefix="bench-") as scratch,
        filled_plane((keep or Path(scratch)) / f"bench-{data.size}", data) as plane,
        Kube(plane.kubeconfig) as kube,
    ):
        servers: list[Server] = [Drover(plane.kubeconfig, Path(scratch, "drover"))]
        if steve:
            servers.append(Steve(steve, plane.kubeconfig))
        check(servers, data, results if steve else [])
        with Churn(plane.kubeconfig, data) as churn:
            # Drover goes last, since its last rows restart the API server.
            for server in reversed(servers):
                take_turn(Run(server, data, plane, kube, churn), results)
    return results


def play(scenario: Scenario, steve: Path | None, keep: Path | None) -> tuple[list[Result], str]:
    """The results, and their tables."""
    if scenario.baseline is None:
        results = compare(scenario.data, scenario.rows, steve, keep)
        return results, report.tables(scenario.name, results)
    before, results = (
        compare(data, scenario.rows, None, keep) for data in (scenario.baseline, scenario.data)
    )
    return results, report.growth(before, results)


def narrowed(scenario: Scenario, wanted: Sequence[str]) -> Scenario:
    known = [row.name for row in scenario.rows]
    if unknown := [name for name in wanted if name not in known]:
        raise click.UsageError(f"{scenario.name} has no row {unknown[0]!r}. It has: {'; '.join(known)}")
    return replace(scenario, rows=[row for row in scenario.rows if row.name in (wanted or known)])


@click.command(
    epilog="\b\nScenarios, with their time beside Steve on two quiet cores once the data is there:\n"
    + "\n".join(f"  {each.name:7} {each.minutes} min  {each.about}" for each in SCENARIOS.values())
)
@click.option(
    "--scenario",
    "names",
    type=click.Choice(list(SCENARIOS)),
    multiple=True,
    default=("small", "large"),
    help="Repeatable. Default: small and large.",
)
@click.option(
    "--steve",
    type=click.Path(exists=True, dir_okay=False, executable=True, path_type=Path),
    help="A Steve binary that listens on loopback only.",
)
@click.option("--row", "rows", metavar="NAME", multiple=True, help="Only this row; repeatable.")
@click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the control planes here, as bench-small and so on, and reuse those that are filled.",
)
@click.option(
    "--write",
    "page",
    type=PAGE,
    help="Replace the tables in this Markdown page, and the chart beside it.",
)
def main(
    names: Sequence[str], steve: Path | None, rows: Sequence[str], keep: Path | None, page: Path | None
) -> None:
    """Print Markdown tables of Drover's speed and memory, as ratios to Steve's if it is given.

    The exit status is 1 if a row could not be measured. A missed target is only reported.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    played = {}
    for scenario in [narrowed(SCENARIOS[name], rows) for name in names]:
        began = time.monotonic()
        try:
            played[scenario.name], text = play(scenario, steve, keep)
        except (ServerError, SetupError, TimeoutError) as error:
            raise click.ClickException(str(error)) from error
        progress(f"{scenario.name} took {(time.monotonic() - began) / 60:.1f} min")
        click.echo(f"### {scenario.name}\n\n{text}\n")
        if page:
            report.replace_section(page, scenario.name, text)
    if page and steve and played.keys() >= {"small", "large"}:
        page.with_suffix(".svg").write_text(chart.draw({name: played[name] for name in ("small", "large")}))
    raise SystemExit(int(any(result.problem for results in played.values() for result in results)))


if __name__ == "__main__":
    main()
