"""Each caller's UI preferences: one string map, stored whole."""

import hashlib

from gateway.access.identity import Identity
from gateway.errors import invalid_body
from gateway.management.access import refuse_limited
from gateway.management.kinds import SYSTEM_NAMESPACE
from gateway.management.model import Preference
from gateway.management.records import Records

MAX_BYTES = 256 << 10


class Preferences:
    def __init__(self, records: Records[Preference]) -> None:
        self.records = records

    def get(self, identity: Identity) -> dict[str, str] | None:
        stored = self.records.by_id.get(f"{SYSTEM_NAMESPACE}/{_name(identity)}")
        return stored.data if stored else None

    async def replace(self, identity: Identity, data: dict[str, str]) -> None:
        refuse_limited(identity, "change preferences")
        if sum(len(key) + len(value) + 8 for key, value in data.items()) > MAX_BYTES:
            raise invalid_body(f"preferences may take at most {MAX_BYTES} bytes", "data")
        await self.records.put(_name(identity), SYSTEM_NAMESPACE, data=data)

    async def clear(self, identity: Identity) -> None:
        refuse_limited(identity, "change preferences")
        await self.records.delete(_name(identity), SYSTEM_NAMESPACE)


def _name(identity: Identity) -> str:
    if identity.local:
        return identity.user
    # The same Kubernetes name in two clusters may be two people.
    return "k-" + hashlib.sha256(f"{identity.cluster}/{identity.user}".encode()).hexdigest()[:32]
