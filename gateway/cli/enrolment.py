"""Makes a kubeconfig that a Drover elsewhere can use: one that names no file and runs no program."""

import asyncio
import base64
from pathlib import Path
from typing import Any

from gateway.documents import dump_yaml, load_yaml
from gateway.errors import ApiError, SetupError
from gateway.kube import kubeconfig
from gateway.kube.client import Client
from gateway.kube.credentials import Credentials
from gateway.kube.resources import Resource
from gateway.management.kinds import (
    CLUSTER_ROLE_BINDINGS,
    NAMESPACES,
    RBAC,
    SECRETS,
    SERVICE_ACCOUNTS,
    SYSTEM_NAMESPACE,
    manifest,
)
from gateway.shapes import Object, dig

ACCOUNT = "drover"
TOKEN_SECONDS = 30

_TOKEN = f"{ACCOUNT}-token"

_OBJECTS: list[tuple[Resource, Object]] = [
    (NAMESPACES, manifest(NAMESPACES, SYSTEM_NAMESPACE)),
    (SERVICE_ACCOUNTS, manifest(SERVICE_ACCOUNTS, ACCOUNT, SYSTEM_NAMESPACE)),
    (
        CLUSTER_ROLE_BINDINGS,
        manifest(
            CLUSTER_ROLE_BINDINGS,
            f"{SYSTEM_NAMESPACE}:{ACCOUNT}",
            roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"},
            subjects=[{"kind": "ServiceAccount", "namespace": SYSTEM_NAMESPACE, "name": ACCOUNT}],
        ),
    ),
    (
        SECRETS,
        manifest(
            SECRETS,
            _TOKEN,
            SYSTEM_NAMESPACE,
            metadata={"annotations": {"kubernetes.io/service-account.name": ACCOUNT}},
            type="kubernetes.io/service-account-token",
        ),
    ),
]


def portable(file: Path, context: str | None, own_credential: bool) -> str:
    config = kubeconfig.inline(file, context)
    if own_credential and "exec" in _parsed(config)["users"][0]["user"]:
        raise SetupError(
            "this context logs in by running a program, which Drover will not do for a kubeconfig sent "
            "to it. Add --service-account."
        )
    kubeconfig.from_file(file, context)
    return config


def manifests() -> str:
    return "---\n".join(dump_yaml(obj).decode() for _, obj in _OBJECTS)


def with_service_account(config: str, file: Path, context: str | None) -> str:
    """Creates the account, or finds it there, and puts its token in place of the credential in `config`."""
    credentials, parsed = kubeconfig.from_file(file, context), _parsed(config)
    try:
        parsed["users"][0]["user"] = {"token": asyncio.run(_create(credentials))}
    except ApiError as error:
        raise SetupError(f"cannot make the service account at {credentials.server}: {error}") from error
    return dump_yaml(parsed).decode()


async def _create(credentials: Credentials) -> str:
    client = Client(credentials)
    try:
        for resource, obj in _OBJECTS:
            await client.apply(resource.path(SYSTEM_NAMESPACE, obj["metadata"]["name"]), obj)
        for _ in range(TOKEN_SECONDS * 5):
            secret = await client.call("GET", SECRETS.path(SYSTEM_NAMESPACE, _TOKEN))
            if token := dig(secret, "data", "token"):
                return base64.b64decode(token).decode()
            await asyncio.sleep(0.2)
    finally:
        await client.close()
    raise SetupError(
        f"the cluster put no token in the Secret {SYSTEM_NAMESPACE}/{_TOKEN} in {TOKEN_SECONDS} s"
    )


def _parsed(config: str) -> Any:
    return load_yaml(config)[0]
