"""Gives a pod template the namespace's credentials for the registries of its images."""

from gateway.errors import ApiError
from gateway.kube.client import with_query
from gateway.management.kinds import PROJECT_SECRET, SECRETS
from gateway.management.model import backing_namespace
from gateway.shapes import Object, dig, entries, mapping, text
from gateway.v3.context import Context, ask
from gateway.v3.kinds.secrets import DOCKER_KEY, DOCKER_TYPE, docker_config

_HUB = "docker.io"
_HUB_NAMES = ("index.docker.io", "registry-1.docker.io")


def _host(registry: str) -> str:
    host = registry.rpartition("://")[2].partition("/")[0]
    return _HUB if host in _HUB_NAMES else host


def _registries(spec: Object) -> set[str]:
    found = set()
    for container in (*entries(spec.get("containers")), *entries(spec.get("initContainers"))):
        first, slash, _ = text(container.get("image")).partition("/")
        found.add(_host(first) if slash and ("." in first or ":" in first or first == "localhost") else _HUB)
    return found


async def add_pull_secrets(context: Context, namespace: str, spec: Object, before: Object) -> None:
    """Only for registries that the pod spec `before` did not use, and from Secrets that the caller may list."""
    if not (wanted := _registries(spec) - _registries(before)):
        return
    viewer, docker = await context.enter(), {"fieldSelector": f"type={DOCKER_TYPE}"}
    # Asked of the API server, since a list from the cache would load every Secret of the cluster.
    try:
        names = _serving(wanted, await ask(viewer, "GET", with_query(SECRETS.path(namespace), docker)))
    except ApiError as error:
        if error.status != 403:
            raise
        return
    # The copies of the project's own may still be on their way. None is made where its name is taken.
    originals = with_query(
        SECRETS.path(backing_namespace(context.project_id)), docker | {"labelSelector": PROJECT_SECRET}
    )
    for name in _serving(wanted, await context.management.state.client.call("GET", originals)):
        if name in names:
            continue
        taken = await viewer.live.cluster.connection.client.attempt(
            "GET", SECRETS.path(namespace, name), unless=404
        )
        if not taken or dig(taken, "metadata", "labels", PROJECT_SECRET):
            names.append(name)
    for reference in ({"name": name} for name in names):
        if reference not in spec.get("imagePullSecrets", ()):
            spec.setdefault("imagePullSecrets", []).append(reference)


def _serving(registries: set[str], secrets: Object) -> list[str]:
    """The names of those in a list that have a login for any of the registries."""
    return [
        secret["metadata"]["name"]
        for secret in secrets["items"]
        if not registries.isdisjoint(
            map(_host, mapping(docker_config(dig(secret, "data", DOCKER_KEY)).get("auths")))
        )
    ]
