"""Gives a pod template the namespace's credentials for the registries of its images."""

from gateway.errors import ApiError
from gateway.kube.client import with_query
from gateway.management.kinds import SECRETS
from gateway.shapes import Object, dig, entries, mapping, text
from gateway.v1.types import Viewer
from gateway.v3.context import ask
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


async def add_pull_secrets(viewer: Viewer, namespace: str, spec: Object, before: Object) -> None:
    """Only for registries that the pod spec `before` did not use, and from Secrets that the caller may list."""
    if not (wanted := _registries(spec) - _registries(before)):
        return
    # Asked of the API server, since a list from the cache would load every Secret of the cluster.
    target = with_query(SECRETS.path(namespace), {"fieldSelector": f"type={DOCKER_TYPE}"})
    try:
        secrets = (await ask(viewer, "GET", target))["items"]
    except ApiError as error:
        if error.status != 403:
            raise
        return
    for secret in secrets:
        hosts = map(_host, mapping(docker_config(dig(secret, "data", DOCKER_KEY)).get("auths")))
        reference = {"name": secret["metadata"]["name"]}
        if not wanted.isdisjoint(hosts) and reference not in spec.get("imagePullSecrets", ()):
            spec.setdefault("imagePullSecrets", []).append(reference)
