"""What the commands share: every flag can also come from a DROVER_ variable."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click

from gateway.kube import kubeconfig as kubeconfigs
from gateway.kube.credentials import Credentials

F = TypeVar("F", bound=Callable[..., Any])

DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def option(flag: str, *names: str, **settings: Any) -> Callable[[F], F]:
    variable = "DROVER_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, **settings)


def default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "drover"


def local_cluster_options(command: F) -> F:
    """Which cluster is `local`. The command passes them on to `local_cluster`."""
    for decorate in (
        option("--binaries", type=click.Path(path_type=Path), metavar="DIR",
               help="Run the embedded control plane from the programs in DIR instead of installing them."),
        option("--data-dir", type=click.Path(file_okay=False, path_type=Path), default=default_data_dir, metavar="DIR",
               show_default="~/.local/share/drover", help="Certificates and the embedded control plane's data."),
        option("--in-cluster", is_flag=True, help="Make the cluster that Drover runs in the local cluster."),
        option("--context", metavar="NAME", help="The context of --kubeconfig to use."),
        option("--kubeconfig", type=FILE, help="Make this the local cluster. Drover keeps its own state there."),
    ):  # fmt: skip
        command = decorate(command)
    return command


@contextmanager
def local_cluster(
    kubeconfig: Path | None,
    context: str | None,
    in_cluster: bool,
    data_dir: Path,
    binaries: Path | None,
    share: bool = False,
) -> Iterator[Credentials]:
    """Starts the embedded control plane, and stops it again, if no other cluster is named.

    With `share`, one that another process is running is used as it is.
    """
    if kubeconfig and in_cluster:
        raise click.UsageError("give --kubeconfig or --in-cluster, not both")
    if context and not kubeconfig:
        raise click.UsageError("--context needs --kubeconfig")
    # So that SIGTERM unwinds like Ctrl-C, and children are stopped in order.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if in_cluster:
        yield kubeconfigs.in_cluster()
    elif kubeconfig:
        yield kubeconfigs.from_file(kubeconfig, context)
    else:
        from gateway.embedded.plane import ControlPlane

        plane = ControlPlane(data_dir / "control-plane", binaries=binaries)
        if share and (running := plane.running_elsewhere()):
            yield kubeconfigs.from_file(running)
            return
        click.echo("Starting the embedded control plane…", err=True)
        with plane:
            yield kubeconfigs.from_file(plane.kubeconfig)
