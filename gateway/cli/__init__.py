"""The `drover` command."""

import sys

import click

from gateway.cli.serve import serve
from gateway.errors import SetupError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="drover")
def drover() -> None:
    """Rancher's APIs in front of plain Kubernetes clusters."""


drover.add_command(serve)


def main() -> None:
    try:
        drover()
    except SetupError as error:
        sys.exit(f"drover: {error}")
