"""`drover control-plane`."""

import re
import signal
import threading
from contextlib import suppress
from pathlib import Path

import click

from gateway.cli.options import option
from gateway.cli.session import write_private


def _address(context: click.Context, parameter: click.Parameter, text: str) -> tuple[str, int]:
    match = re.fullmatch(r"([A-Za-z0-9.-]+):([0-9]{1,5})", text)
    if not (match and 0 < int(match[2]) < 65536):
        raise click.BadParameter("give a host name or IPv4 address and a port, such as localhost:6443")
    return match[1], int(match[2])


@click.command("control-plane")
@option("--data-dir", type=click.Path(file_okay=False, path_type=Path), required=True, metavar="DIR")
@option("--binaries", type=click.Path(path_type=Path), metavar="DIR", help="As for `drover serve`.")
@option(
    "--address",
    default="127.0.0.1:6443",
    show_default=True,
    metavar="HOST:PORT",
    callback=_address,
    help="Where clients will find the API server.",
)
@option("--all-interfaces", is_flag=True, help="Listen on every interface, not only on loopback.")
@option(
    "--write-kubeconfig",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="Gets the admin's kubeconfig once the cluster is ready. Its context is named after the file.",
)
def control_plane(
    data_dir: Path,
    binaries: Path | None,
    address: tuple[str, int],
    all_interfaces: bool,
    write_kubeconfig: Path,
) -> None:
    """Run only a Kubernetes control plane, with no nodes, to try Drover against."""
    from gateway.embedded.layout import Address
    from gateway.embedded.plane import ControlPlane

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    plane = ControlPlane(
        data_dir / "control-plane", binaries=binaries, address=Address(*address, all_interfaces)
    )
    with suppress(KeyboardInterrupt), plane:
        write_private(write_kubeconfig, plane.published_kubeconfig(write_kubeconfig.stem))
        click.echo(f"The control plane is ready. Its kubeconfig is {write_kubeconfig}")
        threading.Event().wait()
