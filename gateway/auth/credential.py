"""Reads what a request offers as proof, before anything is looked up."""

import base64
import binascii
from dataclasses import dataclass, field

from gateway.apispec.call import Call
from gateway.management.tokens import TOKEN_SHAPE

SESSION_COOKIE = "R_SESS"


@dataclass(frozen=True, slots=True)
class Credential:
    token: str = field(repr=False)
    # One of Drover's own tokens. Anything else is tried as a Kubernetes token.
    ours: bool
    from_cookie: bool
    # The request's Impersonate-* headers, with lower-case names.
    impersonation: tuple[tuple[str, str], ...]


def read_credential(call: Call) -> Credential | None:
    header = call.headers.get("authorization", "")
    scheme, _, value = header.partition(" ")
    if not header:
        token, ours = call.cookies.get(SESSION_COOKIE, ""), True
    elif scheme.lower() == "bearer":
        token = value.strip()
        ours = bool(TOKEN_SHAPE.search(token))
    elif scheme.lower() == "basic":
        try:
            token, ours = base64.b64decode(value).decode(errors="replace"), True
        except (binascii.Error, ValueError):
            return None
    else:
        return None
    impersonation: tuple[tuple[str, str], ...] = ()
    if any(name.startswith("impersonate-") for name in call.headers):
        impersonation = tuple(pair for pair in call.all_headers() if pair[0].startswith("impersonate-"))
    return Credential(token, ours, not header, impersonation) if token else None
