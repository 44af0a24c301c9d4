"""Honours Impersonate-* headers exactly as the API server would: every part must be allowed."""

import asyncio
import re
from urllib.parse import unquote

from gateway.access.identity import Identity
from gateway.clusters.cluster import Cluster
from gateway.errors import ApiError, bad_request

MAX_HEADERS = 64

# A name that no service account could have is an ordinary user's, and takes the right to impersonate users.
_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_SERVICE_ACCOUNT = re.compile(
    rf"system:serviceaccount:(?=[^:]{{1,63}}:.{{1,253}}$)({_LABEL}):({_LABEL}(?:\.{_LABEL})*)"
)
_ESCAPED = re.compile(r"(?:[^%]|%[0-9a-f]{2})+")
_EXTRA = "impersonate-extra-"
_AUTHENTICATION = "authentication.k8s.io"


async def impersonate(caller: Identity, cluster: Cluster, headers: tuple[tuple[str, str], ...]) -> Identity:
    # What is checked must be what the API server reads, and it drops the blanks around a value.
    headers = tuple((name, value.strip(" \t")) for name, value in headers)
    users = [value for name, value in headers if name == "impersonate-user"]
    if len(users) != 1 or not users[0]:
        raise bad_request("impersonation needs exactly one Impersonate-User header")
    if len(headers) > MAX_HEADERS:
        raise bad_request(f"a request may have at most {MAX_HEADERS} Impersonate-* headers")
    asked = [_attributes(name, value) for name, value in headers]
    answers = await asyncio.gather(
        *(cluster.connection.allows(caller, verb="impersonate", **each) for each in asked)
    )
    for attributes, allowed in zip(asked, answers, strict=True):
        if not allowed:
            what = f'{attributes["resource"]} "{attributes["name"]}"'
            raise ApiError(
                403, "Forbidden", f'{what} is forbidden: User "{caller.user}" cannot impersonate it'
            )

    user, groups = users[0], [value for name, value in headers if name == "impersonate-group"]
    if not groups and (account := _SERVICE_ACCOUNT.fullmatch(user)):
        groups = ["system:serviceaccounts", f"system:serviceaccounts:{account[1]}"]
    if "system:unauthenticated" not in groups:
        groups.append("system:unauthenticated" if user == "system:anonymous" else "system:authenticated")
    return Identity(user, tuple(dict.fromkeys(groups)), cluster.id, caller.token, headers)


def _attributes(header: str, value: str) -> dict[str, str]:
    if header == "impersonate-user":
        if account := _SERVICE_ACCOUNT.fullmatch(value):
            return {"resource": "serviceaccounts", "namespace": account[1], "name": account[2]}
        return {"resource": "users", "name": value}
    if header == "impersonate-group":
        return {"resource": "groups", "name": value}
    if header == "impersonate-uid":
        return {"group": _AUTHENTICATION, "resource": "uids", "name": value}
    if header.startswith(_EXTRA):
        escaped = header.removeprefix(_EXTRA)
        if not _ESCAPED.fullmatch(escaped) or "\ufffd" in (key := unquote(escaped)):
            raise bad_request(f"{header} must end in a key, percent-encoded as UTF-8")
        return {"group": _AUTHENTICATION, "resource": "userextras", "subresource": key, "name": value}
    raise bad_request(f"{header} is not an impersonation header that Kubernetes knows")
