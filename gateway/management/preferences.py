"""Each caller's UI preferences: one string map, stored whole."""

import hashlib

from gateway.access.identity import Identity
from gateway.errors import ApiError, invalid_body
from gateway.management.access import refuse_limited
from gateway.management.kinds import SYSTEM_NAMESPACE
from gateway.management.model import Preference
from gateway.management.records import Records
from gateway.shapes import without_nulls

MAX_BYTES = 256 << 10


class Preferences:
    def __init__(self, records: Records[Preference]) -> None:
        self.records = records

    def get(self, identity: Identity) -> dict[str, str] | None:
        stored = self.records.by_id.get(f"{SYSTEM_NAMESPACE}/{_name(identity)}")
        return stored.data if stored else None

    async def replace(self, identity: Identity, data: dict[str, str], version: str | None = None) -> None:
        refuse_limited(identity, "change preferences")
        if sum(len(key) + len(value) + 8 for key, value in data.items()) > MAX_BYTES:
            raise invalid_body(f"preferences may take at most {MAX_BYTES} bytes", "data")
        metadata = {"resourceVersion": version} if version else {}
        # Applying an empty map over a filled one would store null.
        fields = {"data": data} if data else {}
        await self.records.put(_name(identity), SYSTEM_NAMESPACE, metadata=metadata, **fields)

    async def set(self, identity: Identity, key: str, value: str | None) -> None:
        """One entry, whatever happens to the others meanwhile. None removes it."""
        refuse_limited(identity, "change preferences")
        while True:
            await self.records.ensure(_name(identity), SYSTEM_NAMESPACE)
            if stored := await self.records.fetch(_name(identity), SYSTEM_NAMESPACE):
                data = without_nulls(stored.data | {key: value})
                try:
                    return await self.replace(identity, data, stored.metadata.resource_version)
                except ApiError as error:
                    if error.status != 409:
                        raise

    async def clear(self, identity: Identity) -> None:
        refuse_limited(identity, "change preferences")
        await self.records.delete(_name(identity), SYSTEM_NAMESPACE)


def _name(identity: Identity) -> str:
    if identity.local:
        return identity.user
    # The same Kubernetes name in two clusters may be two people.
    return "k-" + hashlib.sha256(f"{identity.cluster}/{identity.user}".encode()).hexdigest()[:32]
