"""Joins a mapped resource with what varies between replies: its links, its actions and the caller's own fields."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec.json import encode

from gateway.v3.context import CLUSTER, MANAGEMENT, PROJECT, Context
from gateway.v3.mapped import Mapped
from gateway.v3.types import ApiType, Item

# Stands for the resource's id in a template. JSON never holds this byte.
_HOLE = "\0"


async def decorate(context: Context, type: ApiType, items: Sequence[Item]) -> None:
    await type.decorate(context, items)
    if context.root == PROJECT and MANAGEMENT not in type.roots:
        for item in items:
            item.extra["projectId"] = context.project_id


def render(context: Context, items: Sequence[Item]) -> list[bytes]:
    """The items must have been decorated."""
    homes: dict[ApiType, str] = {}
    top, rendered = context.top, []
    for item in items:
        entry = item.entry
        type = entry.type
        home = homes.get(type) or homes.setdefault(type, type.home(context))
        links, actions = _template(
            type,
            home,
            top,
            type.allows(context, item, "update"),
            type.allows(context, item, "delete"),
            tuple([name for name, action in type.actions.items() if action.available(context, item)]),
        )
        parts = [entry.body, entry.path.join(links)]
        if item.links:
            parts += b",", encode(item.links)[1:-1]
        parts.append(entry.path.join(actions))
        parts += (b",", encode(item.extra)[1:]) if item.extra else (b"}",)
        rendered.append(b"".join(parts))
    return rendered


@lru_cache(maxsize=1024)
def _template(
    type: ApiType, home: str, top: str, update: bool, remove: bool, actions: tuple[str, ...]
) -> tuple[list[bytes], list[bytes]]:
    own = f"{home}/{_HOLE}"
    links = {"self": own} | ({"update": own} if update else {}) | ({"remove": own} if remove else {})
    links |= {name: f"{own}/{name}" for name in type.related}
    if isinstance(type, Mapped) and MANAGEMENT not in type.roots:
        links["yaml"] = f"{own}/yaml"
    if MANAGEMENT in type.roots:
        links |= _collection_links(type, top)
    offered = {name: f"{own}?action={name}" for name in actions}
    return _split(',"links":{' + _members(links)), _split('},"actions":{' + _members(offered) + "}")


def _collection_links(type: ApiType, top: str) -> dict[str, str]:
    """To the collections that refer to a resource and, for a cluster or a project, to those under it."""
    links = {}
    for other in type.peers.values():
        if type.id in other.roots:
            links[other.plural] = f"{top}/{type.id}/{_HOLE}/{other.plural.lower()}"
        elif MANAGEMENT in other.roots:
            for field in other.shape.fields.values():
                if field.type.spelling == f"reference[{type.id}]" and field.name != "creatorId":
                    links.setdefault(other.plural, f"{top}/{other.plural.lower()}?{field.name}={_HOLE}")
    if type.id in (CLUSTER, PROJECT):
        links |= {name: f"{top}/{type.id}/{_HOLE}/{name}" for name in ("schemas", "subscribe")}
    return links


def _members(urls: dict[str, str]) -> str:
    return ",".join(f'"{name}":"{url}"' for name, url in urls.items())


def _split(text: str) -> list[bytes]:
    return text.encode().split(_HOLE.encode())
