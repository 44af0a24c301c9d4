"""`python -m bench.faults --help`"""

import signal
import tempfile
from functools import partial
from pathlib import Path

import click

from bench.faults.run import SUBSCRIBERS, Result, fault_run
from bench.rig.servers import ServerError
from gateway.errors import SetupError


def table(result: Result) -> str:
    findings = result.findings
    rows = {
        "Changes": result.changes,
        **{f"Faults: {name}": count for name, count in sorted(result.faults.items())},
        f"Events received by {SUBSCRIBERS} subscribers": findings.events,
        **findings.errors,
        "Net differences after a restart of the API server": findings.net_differences,
        "Resumes": findings.resumes,
        "`too old`": findings.too_old.total(),
        **{
            f"- {message} ({'across a' if restarted else 'no'} restart of the API server)": count
            for (message, restarted), count in sorted(findings.too_old.items())
        },
    }
    lines = (f"| {name} | {count:,} |" for name, count in rows.items())
    return "\n".join([f"| | {result.server} |", "| --- | --: |", *lines])


@click.command(context_settings={"show_default": True})
@click.option("--changes", type=click.IntRange(min=1), default=100_000, help="Writes to make, at least.")
@click.option("--faults", type=click.IntRange(min=1), default=50, help="Faults to spread over them.")
@click.option("--seed", type=int, default=1, help="Decides the rights, the writes and the faults.")
@click.option(
    "--steve",
    type=click.Path(exists=True, dir_okay=False, executable=True, path_type=Path),
    help="Run this Steve binary, which must listen on loopback only, in place of Drover.",
)
def main(changes: int, faults: int, seed: int, steve: Path | None) -> None:
    """Print what subscribers got while sockets, gateways and the API server were killed.

    The exit status is 1 if any event or mirror was wrong.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="faults-") as scratch:
        try:
            result = fault_run(Path(scratch), changes, faults, seed, steve, partial(click.echo, err=True))
        except (ServerError, SetupError, TimeoutError) as error:
            raise click.ClickException(str(error)) from error
    click.echo(table(result))
    if crashed := "Traceback" in result.logs:
        click.echo(result.logs[result.logs.index("Traceback") :][:4000], err=True)
    raise SystemExit(int(crashed or any(result.findings.errors.values())))


if __name__ == "__main__":
    main()
