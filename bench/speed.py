"""Time Drover, and Steve beside it, against one real control plane: `python -m bench.speed --help`.

First both servers run together on data at rest, and their answers are compared. That is also their first
start ever, which is not timed. Then each runs alone while pods change.
"""

import signal
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import click
import httpx
from websockets.exceptions import WebSocketException

from bench import report
from bench.agreement import WrongAnswer
from bench.churn import Churn
from bench.dataset import DATASETS, Dataset
from bench.measures import Run
from bench.report import Result
from bench.rig.kube import Kube
from bench.rig.servers import Drover, Server, ServerError, Steve
from bench.rows import ROWS, START, Row
from gateway.embedded.plane import ControlPlane
from gateway.errors import SetupError

STARTS = 5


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
            marker.touch()
        yield plane


@contextmanager
def noting_problem(result: Result, doing: str) -> Iterator[None]:
    """Let the other rows go on when this one fails."""
    try:
        yield
    except (WrongAnswer, OSError, httpx.TransportError, WebSocketException) as error:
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
    name = run.server.name
    progress(f"Timing {name}")
    sound = [result for result in results if not result.problem]
    try:
        run.load(STARTS if any(result.row is START for result in sound) else 1)
        for result in sound:
            row = result.row
            with noting_problem(result, f"timing {name}"):
                result.samples[name] = row.measure(run)
                progress(f"  {row.name}: {report.figure(median(result.samples[name]), row.unit)}")
    finally:
        run.server.stop()


def compare(data: Dataset, rows: Sequence[Row], steve: Path | None, keep: Path | None) -> list[Result]:
    results = [Result(row) for row in rows]
    with (
        tempfile.TemporaryDirectory(prefix="bench-") as scratch,
        filled_plane(keep or Path(scratch, "plane"), data) as plane,
        Kube(plane.kubeconfig) as kube,
    ):
        servers: list[Server] = [Drover(plane.kubeconfig, Path(scratch, "drover"))]
        if steve:
            servers.append(Steve(steve, plane.kubeconfig))
        check(servers, data, results)
        with Churn(plane.kubeconfig, data) as churn:
            for server in servers:
                take_turn(Run(server, data, kube, churn), results)
    return results


def chosen_rows(context: click.Context, option: click.Parameter, names: str | None) -> list[Row]:
    known = [row.name for row in ROWS]
    wanted = [name.strip() for name in names.split(",")] if names else known
    if unknown := [name for name in wanted if name not in known]:
        raise click.BadParameter(f"no row is named {unknown[0]!r}. The rows are: {', '.join(known)}")
    return [row for row in ROWS if row.name in wanted]


@click.command()
@click.option(
    "--size",
    "sizes",
    type=click.Choice(list(DATASETS)),
    multiple=True,
    default=list(DATASETS),
    help="The data to run on; repeatable. Default: all.",
)
@click.option(
    "--steve",
    type=click.Path(exists=True, dir_okay=False, executable=True, path_type=Path),
    help="A Steve binary that listens on loopback only.",
)
@click.option("--rows", metavar="NAME,...", callback=chosen_rows, help="Only these rows of the table.")
@click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep one size's control plane here, and reuse it if it is already filled.",
)
def main(sizes: Sequence[str], steve: Path | None, rows: list[Row], keep: Path | None) -> None:
    """Print a Markdown table of Drover's speed and memory, as ratios to Steve's if it is given.

    The exit status is 1 if a row could not be measured. A missed target is only reported.
    """
    if keep and len(sizes) > 1:
        raise click.UsageError("--keep holds one size: give one --size")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    failed = False
    for size in sizes:
        try:
            results = compare(DATASETS[size], rows, steve, keep)
        except (ServerError, SetupError, TimeoutError) as error:
            raise click.ClickException(str(error)) from error
        click.echo(report.table(size, results) + "\n")
        failed |= any(result.problem for result in results)
    raise SystemExit(int(failed))


if __name__ == "__main__":
    main()
