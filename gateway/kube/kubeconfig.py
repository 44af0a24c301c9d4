"""Turns a kubeconfig, or a pod's service account, into Credentials, by kubectl's rules.

Only the file that the operator names is read, never $KUBECONFIG. A kubeconfig that arrives as text is
someone else's: it may not make Drover read a file or run a program. Errors quote names and paths, and
no other value.
"""

import asyncio
import base64
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import SplitResult, unquote, urlsplit

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from gateway.documents import DocumentError, dump_yaml, load_yaml
from gateway.errors import SetupError
from gateway.kube import exec_plugin
from gateway.kube.credentials import REREAD_INTERVAL, CredentialError, Credentials, Proof, Trust, bearer
from gateway.shapes import without_nulls

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# SOCKS5 gives the length of a user or a password in one byte.
MAX_SOCKS_LOGIN = 255
# What `kubectl config view` prints in place of a value. Both happen to be valid base64.
_HIDDEN = {"DATA+OMITTED", "REDACTED"}
_PLUGIN_EXTENSION = "client.authentication.k8s.io/exec"


class KubeconfigError(SetupError):
    """A kubeconfig cannot be used."""


class _Section(Struct, rename="kebab", omit_defaults=True):
    pass


class _Named(_Section):
    name: str = ""


class _Extension(_Named):
    extension: Any = None


class _Cluster(_Section):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[_Extension] = []


class _AuthProvider(_Named):
    config: dict[str, Any] = {}


class _User(_Section):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    auth_provider: _AuthProvider | None = None
    exec: exec_plugin.Plugin | None = None
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, Any] = {}


class _Context(_Section):
    cluster: str = ""
    user: str = ""


class _NamedCluster(_Named):
    cluster: _Cluster = field(default_factory=_Cluster)


class _NamedUser(_Named):
    user: _User = field(default_factory=_User)


class _NamedContext(_Named):
    context: _Context = field(default_factory=_Context)


class _Config(_Section):
    api_version: str = field(default="", name="apiVersion")
    kind: str = ""
    clusters: list[_NamedCluster] = []
    users: list[_NamedUser] = []
    contexts: list[_NamedContext] = []
    current_context: str = ""


_Entry = TypeVar("_Entry", bound=_Named)


def from_file(path: Path, context: str | None = None) -> Credentials:
    with _blaming(f"kubeconfig {path}"):
        _, cluster, user = _select_from(path, context)
        return _credentials(cluster, user)


def contexts(path: Path) -> list[str]:
    with _blaming(f"kubeconfig {path}"):
        return [entry.name for entry in _parse(_read(path, "the file")).contexts]


def from_text(text: str | bytes, context: str | None = None) -> Credentials:
    """For a kubeconfig that is not the operator's own."""
    with _blaming("kubeconfig"):
        _, cluster, user = _select(_parse(text), context)
        forbidden = {
            "exec": user.exec,
            "auth-provider": user.auth_provider,
            "certificate-authority": cluster.certificate_authority,
            "client-certificate": user.client_certificate,
            "client-key": user.client_key,
            "tokenFile": user.token_file,
        }
        if used := [name for name, value in forbidden.items() if value]:
            raise KubeconfigError(
                f"{', '.join(used)} cannot be used here: a kubeconfig sent to Drover may not name files, "
                "commands or providers. Give a token or the -data fields instead."
            )
        return _credentials(cluster, user)


def inline(path: Path, context: str | None) -> str:
    """One context as a kubeconfig that needs no other file. An `exec` section stays as it is."""
    with _blaming(f"kubeconfig {path}"):
        name, cluster, user = _select_from(path, context)
        config = _Config(
            api_version="v1",
            kind="Config",
            clusters=[_NamedCluster(name, _inline_cluster(cluster))],
            users=[_NamedUser(name, _inline_user(user))],
            contexts=[_NamedContext(name, _Context(cluster=name, user=name))],
            current_context=name,
        )
        return dump_yaml(msgspec.to_builtins(config)).decode()


def in_cluster() -> Credentials:
    with _blaming("in-cluster credentials"):
        host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
        if not (host and port):
            raise KubeconfigError(
                "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not set, so this is not a pod. "
                "Outside a cluster, use --kubeconfig FILE."
            )
        cluster = _Cluster(
            server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
            certificate_authority=str(SERVICE_ACCOUNT / "ca.crt"),
        )
        return _credentials(cluster, _User(token_file=str(SERVICE_ACCOUNT / "token")))


@contextmanager
def _blaming(source: str) -> Iterator[None]:
    try:
        yield
    except (KubeconfigError, CredentialError, DocumentError, msgspec.ValidationError) as error:
        raise KubeconfigError(f"{source}: {error}") from None


def _read(path: Path, what: str) -> bytes:
    # The path of a secret is left out: people paste the secret itself there.
    if what in ("certificate-authority", "client-certificate"):
        what = f"{what} {path}"
    try:
        content = path.read_bytes()
    except OSError as error:
        raise CredentialError(f"cannot read {what}: {error.strerror}") from None
    except ValueError:
        raise CredentialError(f"{what} is not a valid path") from None
    if not content.strip():
        raise CredentialError(f"{what} is empty")
    return content


def _parse(text: str | bytes) -> _Config:
    documents = load_yaml(text)
    if len(documents) > 1:
        raise KubeconfigError(
            "it holds several YAML documents; merge them with `kubectl config view --flatten`"
        )
    if (
        not documents
        or not isinstance(documents[0], dict)
        or documents[0].get("kind") not in (None, "Config")
    ):
        raise KubeconfigError("this is not a kubeconfig: expected `kind: Config` with clusters and contexts")
    return msgspec.convert(without_nulls(documents[0]), _Config)


def _select(config: _Config, name: str | None) -> tuple[str, _Cluster, _User]:
    names = [entry.name for entry in config.contexts]
    if not names:
        raise KubeconfigError("it has no contexts")
    name = name or config.current_context
    if not name and len(names) > 1:
        raise KubeconfigError(f"it has no current-context; choose one of its contexts: {', '.join(names)}")
    chosen = _find(config.contexts, name or names[0], "context")
    cluster = _find(config.clusters, chosen.context.cluster, "cluster").cluster
    user = _find(config.users, chosen.context.user, "user").user if chosen.context.user else _User()
    if _HIDDEN & {cluster.certificate_authority_data, user.client_key_data, user.token, user.password}:
        raise KubeconfigError("its credentials are blanked out; export it with `kubectl config view --raw`")
    return chosen.name, cluster, user


def _find(entries: Sequence[_Entry], name: str, kind: str) -> _Entry:
    found = [entry for entry in entries if entry.name == name]
    if not found:
        names = ", ".join(repr(entry.name) for entry in entries) or "none"
        raise KubeconfigError(f"it has no {kind} named {name!r}; its {kind}s: {names}")
    if len(found) > 1:
        raise KubeconfigError(f"it has {len(found)} {kind}s named {name!r}")
    return found[0]


def _select_from(path: Path, context: str | None) -> tuple[str, _Cluster, _User]:
    name, cluster, user = _select(_parse(_read(path, "the file")), context)

    def resolve(reference: str) -> str:
        return reference and str(path.absolute().parent / reference)

    cluster.certificate_authority = resolve(cluster.certificate_authority)
    user.client_certificate = resolve(user.client_certificate)
    user.client_key = resolve(user.client_key)
    user.token_file = resolve(user.token_file)
    if user.exec and "/" in user.exec.command:
        user.exec.command = resolve(user.exec.command)
    return name, cluster, user


def _inline_cluster(cluster: _Cluster) -> _Cluster:
    data = _data("certificate-authority", cluster.certificate_authority, cluster.certificate_authority_data)
    return replace(cluster, certificate_authority="", certificate_authority_data=data)


def _inline_user(user: _User) -> _User:
    token = user.token
    if user.token_file:
        token = _read(Path(user.token_file), "tokenFile").decode("utf-8-sig", "replace").strip()
    elif user.auth_provider:
        token = _id_token(user.auth_provider)
    return replace(
        user,
        token=token,
        token_file="",
        auth_provider=None,
        client_certificate="",
        client_certificate_data=_data(
            "client-certificate", user.client_certificate, user.client_certificate_data
        ),
        client_key="",
        client_key_data=_data("client-key", user.client_key, user.client_key_data),
    )


def _data(name: str, path: str, data: str) -> str:
    if path and data:
        raise KubeconfigError(f"{name} and {name}-data are both set; keep one")
    return base64.b64encode(_read(Path(path), name)).decode() if path else data


def _decoded(name: str, data: str) -> bytes:
    try:
        return base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise KubeconfigError(f"{name} is not base64") from None


def _id_token(provider: _AuthProvider) -> str:
    if provider.name != "oidc":
        raise KubeconfigError(
            f"auth-provider {provider.name!r} is not supported; use that provider's exec plugin instead"
        )
    token = provider.config.get("id-token")
    if not (token and isinstance(token, str)):
        raise KubeconfigError("auth-provider oidc has no id-token; log in with kubectl first")
    return token


def _url(text: str, schemes: Sequence[str], complaint: str) -> SplitResult:
    try:
        url = urlsplit(text.strip())
        valid = url.scheme in schemes and url.port != 0 and (url.hostname or "").encode("idna")
    except ValueError:
        valid = False
    if not valid:
        raise KubeconfigError(complaint)
    return url


def _proxy(text: str) -> str:
    url = _url(text, ("https", "http", "socks5"), "proxy-url must be an https://, http:// or socks5:// URL")
    login = unquote(url.username or ""), unquote(url.password or "")
    if url.scheme == "socks5" and not all(part.isascii() and len(part) <= MAX_SOCKS_LOGIN for part in login):
        raise KubeconfigError(
            f"a socks5:// proxy-url's user and password may each have at most {MAX_SOCKS_LOGIN} characters, "
            "all ASCII"
        )
    return url.geturl()


def _credentials(cluster: _Cluster, user: _User) -> Credentials:
    if user.as_user or user.as_uid or user.as_groups or user.as_user_extra:
        raise KubeconfigError(
            "`as`, `as-uid`, `as-groups` and `as-user-extra` cannot be used: Drover impersonates its "
            "callers itself. Give it a credential that has the rights directly."
        )
    server = _url(
        cluster.server,
        ("https", "http"),
        "server must be an https:// or http:// URL, such as https://host:6443",
    )
    if "@" in server.netloc:
        raise KubeconfigError("server may not hold a user or password; put them in the user entry")
    cluster = _inline_cluster(cluster)
    authority = _decoded("certificate-authority-data", cluster.certificate_authority_data)
    if authority and cluster.insecure_skip_tls_verify:
        raise KubeconfigError("insecure-skip-tls-verify and a certificate authority are both set; keep one")
    connect = partial(
        Credentials,
        f"{server.scheme}://{server.netloc}{server.path.rstrip('/')}",
        Trust(authority, cluster.insecure_skip_tls_verify),
        server_name=cluster.tls_server_name or None,
        proxy=_proxy(cluster.proxy_url) if cluster.proxy_url else None,
    )
    if server.scheme == "http":
        # Like kubectl, never send a credential in the clear.
        return connect()

    proof = _proof(user)
    if user.exec and not (proof.authorization or proof.certificate):
        exec_plugin.check(user.exec)
        return connect(renew=partial(exec_plugin.run, user.exec, _cluster_info(cluster)))
    if user.token_file or user.client_certificate or user.client_key:
        return connect(proof=proof, renew=partial(asyncio.to_thread, _proof, user))
    return connect(proof=proof)


def _proof(user: _User) -> Proof:
    user = _inline_user(user)
    authorization = bearer(user.token) if user.token else ""
    if user.username or user.password:
        if authorization:
            raise KubeconfigError("the user has both a token and a username or password; keep one")
        authorization = "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    certificate = _decoded("client-certificate-data", user.client_certificate_data)
    key = _decoded("client-key-data", user.client_key_data)
    if certificate and not key:
        raise KubeconfigError("the user has a client certificate, but no client-key or client-key-data")
    return Proof(authorization, certificate, key, keep=REREAD_INTERVAL)


def _cluster_info(cluster: _Cluster) -> dict[str, Any]:
    """What a plugin is told: the kubeconfig's own fields, with its extension as `config`."""
    info: dict[str, Any] = msgspec.to_builtins(replace(cluster, extensions=[]))
    for entry in cluster.extensions:
        if entry.name == _PLUGIN_EXTENSION:
            info["config"] = entry.extension
    return info
