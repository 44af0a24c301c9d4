"""`drover reset-admin`."""

from typing import TYPE_CHECKING, Any

import click

from gateway.cli.options import local_cluster, local_cluster_options
from gateway.errors import ApiError, SetupError

if TYPE_CHECKING:
    from gateway.kube.credentials import Credentials


@click.command("reset-admin")
@local_cluster_options
def reset_admin(**local: Any) -> None:
    """Give the user admin a new password and the admin role.

    It works on the local cluster directly, so give the same --kubeconfig, --in-cluster or --data-dir as to
    `drover serve`. Drover may be running.
    """
    import asyncio

    with local_cluster(**local, share=True) as credentials:
        password = asyncio.run(_reset(credentials))
    click.echo(f"New password for admin: {password}")


async def _reset(credentials: "Credentials") -> str:
    from gateway.clusters.cluster import CachePolicy
    from gateway.clusters.registry import Registry
    from gateway.management import bootstrap
    from gateway.management.service import Management

    registry = Registry(credentials, CachePolicy())
    try:
        return await bootstrap.reset_admin(await Management.open(registry, install=False))
    except ApiError as error:
        raise SetupError(f"cannot use the cluster at {credentials.server}: {error.message}") from error
    finally:
        await registry.close()
