"""Creates the first admin. Any number of processes may do so at once, and any may die halfway."""

import hashlib
import secrets
from typing import Any

from gateway.cache.freshness import WRITE_SECONDS
from gateway.kube.client import Client
from gateway.management.kinds import NAMESPACES, ensure, manifest
from gateway.management.users import ADMIN_ROLE, Users
from gateway.signals import until

USERNAME = "admin"


def random_password() -> str:
    return secrets.token_urlsafe(15).replace("-", "x").replace("_", "y")


async def admin_id(client: Client) -> str:
    """Derived from the cluster, so that racing processes agree on it without a lock."""
    system = await client.call("GET", NAMESPACES.path(name="kube-system"))
    return "user-" + hashlib.sha256(system["metadata"]["uid"].encode()).hexdigest()[:5]


async def bootstrap(client: Client, users: Users, given: str | None) -> str | None:
    """Gives the password if this process made one up, which it must then show."""
    if users.records.by_id:
        return None
    id, password = await admin_id(client), given or random_password()
    # Creating the Secret decides whose password holds. The User comes last: once it exists, all is there.
    won = await users.passwords.set(id, password, replace=False)
    await create_admin(client, users, id, must_change_password=given in (None, "", USERNAME))
    return password if won and not given else None


async def create_admin(client: Client, users: Users, id: str, must_change_password: bool) -> None:
    bindings = users.bindings.resource
    await ensure(client, bindings, manifest(bindings, f"grb-{id}", globalRoleName=ADMIN_ROLE, userName=id))
    fields: dict[str, Any] = {
        "username": USERNAME,
        "displayName": "Default Admin",
        "principalIds": [f"local://{id}"],
    }
    resource = users.records.resource
    await ensure(client, resource, manifest(resource, id, mustChangePassword=must_change_password, **fields))
    signals = users.records.changed, users.bindings.changed
    await until(signals, lambda: id in users.records.by_id and id in users.admins, WRITE_SECONDS)
