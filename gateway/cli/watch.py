"""`drover watch`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli.session import with_endpoint

if TYPE_CHECKING:
    from gateway.client.endpoint import Endpoint


@click.command()
@click.argument("types", metavar="TYPE...", nargs=-1, required=True)
@click.option("-n", "--namespace", default="", metavar="NAME", help="Only this namespace.")
@click.option("-l", "--selector", default="", metavar="LABELS", help="A label selector, such as app=web.")
@click.option("--cluster", "clusters", multiple=True, metavar="CLUSTER", help="A name or id; repeatable.")
@click.option("--all-clusters", is_flag=True, help="Every cluster, as they come and go.")
@click.option("-o", "--output", type=click.Choice(["table", "json"]), help="Default: table on a terminal.")
@click.option(
    "--resume",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Keep the place in this file, and print only what has changed since the last run. Implies JSON.",
)
@with_endpoint
def watch(
    endpoint: "Endpoint",
    types: tuple[str, ...],
    namespace: str,
    selector: str,
    clusters: tuple[str, ...],
    all_clusters: bool,
    output: str | None,
    resume: Path | None,
) -> None:
    """Follow objects as they change, as a live table or JSON lines.

    TYPE is a /v1 type or its plural, such as pods or apps.deployments.
    """
    import asyncio

    from gateway.cli.displays import JsonLines, LiveTable
    from gateway.cli.follower import Follower, PlaceFile
    from gateway.client.tracker import Watch

    if clusters and all_clusters:
        raise click.UsageError("give --cluster or --all-clusters, not both")
    if not all(types):
        raise click.UsageError("a TYPE cannot be empty")
    if output == "table" and resume:
        raise click.UsageError("a table cannot go with --resume, which prints JSON")
    if output == "table" and not sys.stdout.isatty():
        raise click.UsageError("a table needs a terminal; use -o json for a pipe or a file")
    watches = [Watch(type, namespace, selector) for type in dict.fromkeys(types)]
    as_table = output != "json" and not resume and sys.stdout.isatty()
    display = LiveTable(len(watches) > 1, all_clusters or len(clusters) > 1) if as_table else JsonLines()
    follower = Follower(endpoint, watches, None if all_clusters else clusters, display)
    asyncio.run(follower.run(PlaceFile(resume, endpoint.url) if resume else None))
