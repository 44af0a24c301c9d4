"""What the operator has said about the provider."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

LOOPBACK = ("127.0.0.1", "localhost", "::1")
# The one path that a code is sent to. Any other might be a pod's, behind some proxy, or redirect to one.
CODE_PATH = "/sso-callback"


@dataclass(frozen=True)
class Config:
    issuer: str
    client_id: str
    # Empty for a public client.
    client_secret: str = field(repr=False)
    groups_claim: str
    admin_group: str
    # If empty, the usual ones that the provider offers.
    scopes: tuple[str, ...]
    # Added to the request that starts a login.
    parameters: Mapping[str, str]
    ca: Path | None
    recheck_seconds: float
    # How long access outlasts the provider's last word, at most.
    grace_seconds: float


def is_private(url: str) -> bool:
    """Whether what is sent there cannot be read on the way."""
    try:
        parts = urlsplit(url)
        valid = url.isascii() and url.isprintable() and parts.hostname and parts.port != 0
    except ValueError:
        return False
    secure = parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in LOOPBACK)
    return bool(valid and secure and "@" not in parts.netloc)
