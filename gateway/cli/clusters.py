"""`drover cluster` and `drover kubeconfig`."""

from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import click

from gateway.cli.options import FILE
from gateway.cli.session import with_endpoint
from gateway.cli.terminal import aligned, inert
from gateway.errors import SetupError
from gateway.shapes import Object, dig, entries, text

if TYPE_CHECKING:
    from gateway.client.endpoint import Endpoint

DEFAULT_CLUSTER = "local"
_CLUSTERS = "/v3/clusters"


@click.group()
def cluster() -> None:
    """Add, list and remove clusters."""


@cluster.command("list")
@with_endpoint
def list_clusters(endpoint: "Endpoint") -> None:
    """Show the clusters that you may use."""
    paths = ("id",), ("name",), ("state",), ("version", "gitVersion"), ("nodeCount",)
    rows = [
        ["" if (value := dig(each, *path)) is None else str(value) for path in paths]
        for each in sorted(_all(endpoint), key=lambda each: text(each.get("name")))
    ]
    click.echo("\n".join(aligned([("ID", "NAME", "STATE", "VERSION", "NODES"), *rows])))


@cluster.command()
@click.argument("name")
@click.option("--kubeconfig", "file", type=FILE, required=True, help="How to reach the cluster.")
@click.option("--context", metavar="NAME", help="The context of --kubeconfig to use.")
@click.option(
    "--service-account",
    is_flag=True,
    help="Make a cluster-admin service account there, and give Drover its token instead of your credential.",
)
@click.option(
    "--replace", is_flag=True, help="Replace the credential of the cluster NAME, which keeps its id."
)
@click.option("--dry-run", is_flag=True, help="Print what would be created, and change nothing.")
@with_endpoint
def add(
    endpoint: "Endpoint",
    name: str,
    file: Path,
    context: str | None,
    service_account: bool,
    replace: bool,
    dry_run: bool,
) -> None:
    """Register a cluster, and print its id. Drover must be able to dial its API server."""
    from gateway.cli import enrolment

    config = enrolment.portable(file, context, own_credential=not service_account)
    # Before anything is made in the cluster, learn whether Drover will take it.
    if replace:
        method, path = "PUT", _path(endpoint, name)
    elif any(each.get("name") == name for each in _all(endpoint)):
        raise SetupError(f"there is already a cluster {name!r}; --replace gives it a new credential")
    else:
        method, path = "POST", _CLUSTERS
    if dry_run:
        doing = "replace the credential of" if replace else "register"
        click.echo(inert(f"Would {doing} {name!r} at {endpoint.url}."), err=True)
        click.echo(enrolment.manifests() if service_account else "", nl=False)
        return
    if service_account:
        config = enrolment.with_service_account(config, file, context)
    body = {"kubeconfig": config} if replace else {"name": name, "kubeconfig": config}
    click.echo(inert(text(endpoint.request(method, path, body).get("id"))))


@cluster.command()
@click.argument("name", metavar="CLUSTER")
@with_endpoint
def remove(endpoint: "Endpoint", name: str) -> None:
    """Forget a cluster, given by name or id, and delete its credential. Its workloads keep running."""
    endpoint.request("DELETE", _path(endpoint, name))
    click.echo(inert(f"Removed {name}."), err=True)


@click.command()
@click.argument("name", metavar="[CLUSTER]", default=DEFAULT_CLUSTER)
@with_endpoint
def kubeconfig(endpoint: "Endpoint", name: str) -> None:
    """Print a kubeconfig that reaches a cluster through Drover.

    CLUSTER is a name or an id, by default local. The kubeconfig holds a new token of yours. A token that
    is limited to one cluster needs that cluster's id, and gets a kubeconfig that holds the same token.
    """
    path = _path(endpoint, name) if endpoint.accepts_token() else _path_by_id(name)
    config = endpoint.request("POST", f"{path}?action=generateKubeconfig").get("config")
    click.echo("\n".join(map(inert, text(config).splitlines())))


def _all(endpoint: "Endpoint") -> list[Object]:
    return entries(endpoint.request("GET", f"{_CLUSTERS}?limit=-1").get("data"))


def _path(endpoint: "Endpoint", name: str) -> str:
    names = {text(each.get("id")): text(each.get("name")) for each in _all(endpoint)}
    return _path_by_id(cluster_id(names, name))


def _path_by_id(id: str) -> str:
    return f"{_CLUSTERS}/{quote(id, safe='')}"


def cluster_id(names: dict[str, str], wanted: str) -> str:
    """`names` is by id."""
    found = [wanted] if wanted in names else [id for id, name in names.items() if name == wanted]
    if not found:
        raise SetupError(f"there is no cluster {wanted!r} that you may use; see `drover cluster list`")
    if len(found) > 1:
        raise SetupError(f"several clusters are named {wanted!r}; give one of their ids: {', '.join(found)}")
    return found[0]
