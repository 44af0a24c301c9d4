"""Runs a kubeconfig's `exec` credential plugin, the way that EKS, GKE and AKS users log in.

A plugin's standard error is Drover's own, as it is kubectl's. The operator sees its advice there, and
nothing that a plugin prints can reach a caller through an error message.
"""

import asyncio
import os
import signal
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any

import msgspec

from gateway.kube.credentials import CredentialError, Proof, bearer

API_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")


class Variable(msgspec.Struct):
    name: str
    value: str = ""


class Plugin(msgspec.Struct, rename="camel", omit_defaults=True):
    """The `exec` section of a kubeconfig's user."""

    command: str = ""
    args: list[str] = []
    env: list[Variable] = []
    api_version: str = ""
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = ""


class _Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: _Status


def check(plugin: Plugin) -> None:
    """Refuse what could never run."""
    if not plugin.command:
        raise CredentialError("exec has no command")
    if plugin.api_version not in API_VERSIONS:
        raise CredentialError(f"exec's apiVersion must be {' or '.join(API_VERSIONS)}")
    if plugin.interactive_mode == "Always":
        raise CredentialError("exec has interactiveMode: Always, and Drover has no terminal to lend it")


async def run(plugin: Plugin, cluster: dict[str, Any]) -> Proof:
    """`cluster` is shown to plugins that ask for it. Cancelling kills the plugin and its children."""
    spec = {"interactive": False, **({"cluster": cluster} if plugin.provide_cluster_info else {})}
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    environment = {
        **os.environ,
        **{variable.name: variable.value for variable in plugin.env},
        "KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode(),
    }
    try:
        return _proof(plugin, await _output(plugin, environment))
    except CredentialError as error:
        raise CredentialError(f"credential plugin {plugin.command}: {error}") from None


async def _output(plugin: Plugin, environment: dict[str, str]) -> bytes:
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            env=environment,
            start_new_session=True,
        )
    except FileNotFoundError:
        raise CredentialError(f"not found. {plugin.install_hint}".strip()) from None
    except OSError as error:
        raise CredentialError(f"cannot run it: {error.strerror}") from None
    except ValueError:
        raise CredentialError("its args or env hold a character that a process cannot be given") from None
    try:
        output, _ = await process.communicate()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        raise
    if process.returncode:
        raise CredentialError(f"exit status {process.returncode}; its message is on Drover's standard error")
    return output


def _proof(plugin: Plugin, output: bytes) -> Proof:
    try:
        answer = msgspec.json.decode(output, type=_ExecCredential)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise CredentialError(f"its output is not an ExecCredential: {error}") from None
    status = answer.status
    if answer.api_version != plugin.api_version:
        raise CredentialError(f"it did not answer in {plugin.api_version}, the kubeconfig's apiVersion")
    if bool(status.client_certificate_data) != bool(status.client_key_data):
        raise CredentialError("it gave a certificate or a key, but not both")
    if not (status.token or status.client_key_data):
        raise CredentialError("it gave neither a token nor a certificate")
    return Proof(
        authorization=bearer(status.token) if status.token else "",
        certificate=(status.client_certificate_data or "").encode(),
        key=(status.client_key_data or "").encode(),
        expires=status.expiration_timestamp.timestamp() if status.expiration_timestamp else None,
    )
