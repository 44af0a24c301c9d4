"""`drover reset-admin`, `backup`, `restore` and `uninstall`, which work on the local cluster directly."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

import click

from gateway.cli.options import local_cluster, local_cluster_options
from gateway.cli.session import write_private
from gateway.errors import ApiError, SetupError

if TYPE_CHECKING:
    from gateway.clusters.registry import Registry
    from gateway.kube.client import Client

T = TypeVar("T")


def on_local_cluster(local: dict[str, Any], work: Callable[["Client"], Awaitable[T]]) -> T:
    """`local` holds the values of `local_cluster_options`. Drover may be running there."""
    import asyncio

    from gateway.kube.client import Client

    async def run() -> T:
        client = Client(credentials)
        try:
            return await work(client)
        except ApiError as error:
            raise SetupError(f"cannot use the cluster at {credentials.server}: {error.message}") from error
        finally:
            await client.close()

    with local_cluster(**local, share=True) as credentials:
        return asyncio.run(run())


def on_cached_cluster(local: dict[str, Any], work: Callable[["Registry"], Awaitable[T]]) -> T:
    """For work that needs the cache, which follows every type and complains of those that go."""
    from gateway.clusters.cluster import CachePolicy
    from gateway.clusters.registry import Registry

    async def run(client: "Client") -> T:
        registry = Registry(client.credentials, CachePolicy())
        try:
            return await work(registry)
        finally:
            await registry.close()

    return on_local_cluster(local, run)


@click.command("reset-admin")
@local_cluster_options
def reset_admin(**local: Any) -> None:
    """Give the user admin a new password and the admin role, and end all their sessions and tokens.

    It works on the local cluster directly, so give the same --kubeconfig, --in-cluster or --data-dir as to
    `drover serve`. Drover may be running.
    """
    from gateway.management import bootstrap
    from gateway.management.service import Management

    async def work(registry: "Registry") -> str:
        return await bootstrap.reset_admin(await Management.open(registry, install=False))

    password = on_cached_cluster(local, work)
    click.echo("All of admin's sessions, API tokens and kubeconfigs have stopped working.", err=True)
    click.echo(f"New password for admin: {password}")


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True))
@local_cluster_options
def backup(file: str, **local: Any) -> None:
    """Save users, tokens, roles, projects, settings and clusters to FILE, or with -, to standard output.

    The backup holds every registered cluster's credential, unencrypted. Drover may be running.
    """
    import msgspec

    from gateway.management.backup import take

    taken = on_local_cluster(local, take)
    content = msgspec.json.format(msgspec.json.encode(taken), indent=1) + b"\n"
    if file == "-":
        click.echo(content, nl=False)
    else:
        write_private(Path(file), content)
    click.echo(f"Saved {len(taken.objects)} objects.", err=True)


@click.command()
@click.argument("file", type=click.File("rb"))
@local_cluster_options
def restore(file: BinaryIO, **local: Any) -> None:
    """Put a backup into a cluster, before Drover first starts there."""
    from gateway.management import backup

    parsed = backup.parse(file.read())

    async def work(registry: "Registry") -> None:
        await backup.restore(registry.local.connection.client, (await registry.local.wake()).cache, parsed)

    on_cached_cluster(local, work)
    click.echo(f"Restored {len(parsed.objects)} objects. Now start Drover.", err=True)


@click.command()
@local_cluster_options
@click.option(
    "--leave-clusters",
    is_flag=True,
    help="Forget registered clusters and change nothing in them, as a restore or a move needs.",
)
@click.option("--yes", is_flag=True, help="Do not ask first.")
def uninstall(leave_clusters: bool, yes: bool, **local: Any) -> None:
    """Delete Drover's state, roles and policy from the local cluster. Workloads and their namespaces stay."""
    from gateway.management import installation

    async def work(client: "Client") -> None:
        if not yes:
            question = (
                f"Delete Drover's users, projects and all its other state at {client.credentials.server}?"
            )
            click.confirm(question, abort=True, err=True)
        await installation.uninstall(client, leave_clusters)

    on_local_cluster(local, work)
    click.echo("Drover is removed from the cluster.", err=True)
