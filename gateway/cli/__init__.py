"""The `drover` command."""

import sys

import click

from gateway.cli.clusters import cluster, kubeconfig
from gateway.cli.control_plane import control_plane
from gateway.cli.login import login
from gateway.cli.serve import serve
from gateway.cli.terminal import inert
from gateway.cli.upkeep import backup, reset_admin, restore, uninstall
from gateway.cli.watch import watch
from gateway.errors import SetupError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="drover")
def drover() -> None:
    """Rancher's APIs in front of plain Kubernetes clusters."""


for command in (
    serve,
    login,
    watch,
    kubeconfig,
    cluster,
    reset_admin,
    backup,
    restore,
    uninstall,
    control_plane,
):
    drover.add_command(command)


def main() -> None:
    try:
        drover()
    except SetupError as error:
        sys.exit("\n".join(map(inert, f"drover: {error}".split("\n"))))
