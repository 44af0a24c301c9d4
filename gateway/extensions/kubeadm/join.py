"""The action joinCommand: a new bootstrap token, and the `kubeadm join` line that uses it."""

import hashlib
import re
import secrets
import shlex
import string
import time
from base64 import b64decode

from msgspec import Struct

from gateway.extensions.interface import ApiError, Caller, Object, Request, dig, entries, text
from gateway.extensions.kubeadm.documents import document
from gateway.times import format_time

# Go's durations, which kubeadm reads a token's age into, end a little after this.
MAX_TTL_HOURS = 290 * 365 * 24

_CLUSTER_INFO = "/api/v1/namespaces/kube-public/configmaps/cluster-info"
_UNIT_SECONDS = {"h": 3600, "m": 60, "s": 1}
_TTL_PART = r"([0-9]{1,12}(?:\.[0-9]{1,9})?)([hms])"
# Whoever can write cluster-info must not get to write the rest of a command that is run as root.
_SERVER = r"https://(\w[\w.-]*|\[[0-9a-fA-F:.]+\])(:[0-9]{1,5})?/?"


class _Input(Struct):
    ttl: str = "24h"


async def join_command(request: Request) -> Object:
    seconds = _seconds(request.input(_Input).ttl)
    address, hashes = await _discovery(request.caller)
    id, secret, expiration = _random(6), _random(16), format_time(time.time() + seconds)
    stored = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": "kube-system", "name": f"bootstrap-token-{id}"},
        "type": "bootstrap.kubernetes.io/token",
        "stringData": {
            "token-id": id,
            "token-secret": secret,
            "expiration": expiration,
            "usage-bootstrap-authentication": "true",
            "usage-bootstrap-signing": "true",
            "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
        },
    }
    await request.write("POST", "secret", stored)
    token = f"{id}.{secret}"
    pins = [word for hash in hashes for word in ("--discovery-token-ca-cert-hash", f"sha256:{hash}")]
    command = shlex.join(["kubeadm", "join", address, "--token", token, *pins])
    return {"token": token, "expiration": expiration, "command": command}


def _seconds(ttl: str) -> float:
    parts = re.findall(_TTL_PART, ttl) if re.fullmatch(f"(?:{_TTL_PART}){{1,3}}", ttl) else []
    seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in parts)
    if not 0 < seconds <= MAX_TTL_HOURS * 3600:
        message = f"ttl must be a positive duration such as 24h or 1h30m, of at most {MAX_TTL_HOURS}h"
        raise ApiError(422, "InvalidFormat", message, "ttl")
    return seconds


def _random(length: int) -> str:
    return "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(length))


async def _discovery(caller: Caller) -> tuple[str, list[str]]:
    """The address that nodes join, and the hash of each authority's public key."""
    # cryptography is slow to import.
    from cryptography import x509
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

    config_map = await caller.get(_CLUSTER_INFO, unless=[404])
    if config_map is None:
        raise _unusable("ConfigMap kube-public/cluster-info does not exist")
    if isinstance(kubeconfig := document(config_map, "kubeconfig"), str):
        raise _unusable(kubeconfig)
    cluster = dig(next(iter(entries(kubeconfig.get("clusters"))), None), "cluster")
    server = re.fullmatch(_SERVER, text(dig(cluster, "server")), re.ASCII)
    if not server:
        raise _unusable(
            "the kubeconfig in kube-public/cluster-info has no server of the form https://host:port"
        )
    try:
        authorities = x509.load_pem_x509_certificates(
            b64decode(text(dig(cluster, "certificate-authority-data")))
        )
        keys = [each.public_key() for each in authorities]
    except (ValueError, UnsupportedAlgorithm):
        raise _unusable(
            "the kubeconfig in kube-public/cluster-info has no PEM certificate authority"
        ) from None
    encoded = [key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo) for key in keys]
    return server[1] + (server[2] or ":443"), [hashlib.sha256(key).hexdigest() for key in encoded]


def _unusable(why: str) -> ApiError:
    return ApiError(422, "InvalidState", f"nodes cannot join by token: {why}")
