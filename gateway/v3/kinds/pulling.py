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
    # Asked of the API server, since a list from the cache would load every Secret of the cluster.
    docker = {"fieldSelector": f"type={DOCKER_TYPE}"}
    try:
        secrets = (await ask(await context.enter(), "GET", with_query(SECRETS.path(namespace), docker)))[
            "items"
        ]
    except ApiError as error:
        if error.status != 403:
            raise
        return
    # The copies of the project's own, which the caller will see, may still be on their way.
    originals = SECRETS.path(backing_namespace(context.project_id))
    target = with_query(originals, docker | {"labelSelector": PROJECT_SECRET})
    secrets += (await context.management.state.client.call("GET", target))["items"]
    for secret in secrets:
        hosts = map(_host, mapping(docker_config(dig(secret, "data", DOCKER_KEY)).get("auths")))
        reference = {"name": secret["metadata"]["name"]}
        if not wanted.isdisjoint(hosts) and reference not in spec.get("imagePullSecrets", ()):
            spec.setdefault("imagePullSecrets", []).append(reference)
