"""What is particular to writing one management kind."""

from dataclasses import dataclass
from typing import Any, Generic

from gateway.access.identity import Identity
from gateway.errors import ApiError, invalid_body
from gateway.management.records import R
from gateway.management.service import Management


@dataclass(frozen=True)
class Request:
    management: Management
    identity: Identity
    # The object as it was sent, with fields that are never stored.
    body: dict[str, Any]
    dry_run: bool


class Guard(Generic[R]):
    """The caller's right to the verb has been checked. Each method raises to refuse, and may amend `new`."""

    # Drover chooses the name, because the name itself carries rights or becomes a namespace.
    names_itself = False

    def namespace(self, new: R) -> str:
        """Where a new object belongs."""
        return new.metadata.namespace

    async def create(self, request: Request, new: R) -> None:
        await self.check(request, None, new)

    async def update(self, request: Request, old: R, new: R) -> None:
        await self.check(request, old, new)

    async def check(self, request: Request, old: R | None, new: R) -> None:
        """What holds for creating and updating alike."""

    async def delete(self, request: Request, old: R) -> None:
        pass

    async def written(self, request: Request, old: R | None, new: R | None) -> None:
        """Follow-up work, once the object has been created, updated or deleted."""


def required(value: object, field: str) -> None:
    if not value:
        raise ApiError(422, "MissingRequired", f"{field} is required", field)


def unknown(what: str, name: str, field: str) -> ApiError:
    return ApiError(422, "InvalidReference", f"there is no {what} {name!r}", field)


def fixed(old: object, new: object, **fields: str) -> None:
    """Refuse a change of these attributes, given with their names on the wire. One that is left out is kept."""
    for attribute, field in fields.items():
        if getattr(new, attribute) and getattr(new, attribute) != getattr(old, attribute):
            raise invalid_body(f"{field} cannot be changed", field)
        setattr(new, attribute, getattr(old, attribute))
