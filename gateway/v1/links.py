"""An object's links, which show what the caller may do with it."""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from operator import or_

from gateway.access.rights import Rights
from gateway.access.scope import NOTHING, Scope
from gateway.cache.row import Row
from gateway.kube.resources import Resource, escape
from gateway.management.kinds import GROUP, VERSION

VERB_OF_LINK = {"update": "update", "remove": "delete", "patch": "patch"}
# Stands for the object's place in a template. JSON never holds this byte.
_HOLE = "\0"
_OPENING = b',"links":{'

Template = list[bytes]


def template(url: str, links: Iterable[str], actions: Iterable[str] = ()) -> Template:
    """Joined by a row's `path`, it gives the end of the row's JSON. `url` is the collection's."""
    text = ',"links":{' + ",".join(f'"{link}":"{url}/{_HOLE}"' for link in ("self", *links)) + "}"
    offered = ",".join(f'"{action}":"{url}/{_HOLE}?action={action}"' for action in actions)
    return _split(text + (f',"actions":{{{offered}}}}}' if offered else "}"))


def _split(text: str) -> Template:
    return text.encode().split(_HOLE.encode())


def with_links(linker: Callable[[Row], bytes], links: Mapping[str, str], root: str) -> Callable[[Row], bytes]:
    """Adds a type's `links` to those that `linker` gives."""
    added = "".join(
        f'"{name}":"{root if url[0] == "/" else ""}{url}",' for name, url in links.items()
    ).encode()

    def end(row: Row) -> bytes:
        namespace, _, name = row.path.rpartition(b"/")
        filled = added.replace(b"{namespace}", namespace).replace(b"{name}", name)
        return _OPENING + filled + linker(row).removeprefix(_OPENING)

    return end


def native_url(root: str, resource: Resource, namespace: str = "") -> str:
    """A collection's URL in the style of the `view` link."""
    if (resource.group, resource.version) == (GROUP, VERSION):
        return f"{root}/v1/{resource.plural_name}{f'/{escape(namespace)}' if namespace else ''}"
    inside = f"/namespaces/{escape(namespace)}" if namespace else ""
    return f"{root}{resource.root}{inside}/{resource.plural}"


class Linker:
    """Rows differ in their links only by namespace, unless a rule names them, so each set is made once."""

    def __init__(self, resource: Resource, rights: Rights, root: str, actions: Iterable[str]) -> None:
        def scope(verbs: Iterable[str], subresource: str = "") -> Scope:
            name = f"{resource.plural}/{subresource}" if subresource else resource.plural
            return reduce(
                or_,
                (rights.scope(verb, resource.group, name, resource.namespaced) for verb in verbs),
                NOTHING,
            )

        self._scopes: Mapping[str, Scope] = {
            **{name: scope(verbs, name) for name, verbs in resource.subresources},
            **{
                link: scope({verb} & {*resource.verbs})
                for link, verb in {"view": "get", **VERB_OF_LINK}.items()
            },
        }
        self._named = frozenset().union(*(each.named for each in self._scopes.values()))
        self._url = f"{root}/v1/{resource.plural_name}"
        self._native = (
            f"{root}{resource.root}/{'namespaces' if resource.namespaced else resource.plural}/{_HOLE}"
        )
        self._own_view = (resource.group, resource.version) == (GROUP, VERSION)
        self._between = f"/{resource.plural}/".encode()
        self._actions = tuple(actions)
        self._by_links: dict[tuple[str, ...], tuple[Template, Template]] = {}
        self._by_namespace: dict[str, tuple[Template, Template]] = {}

    def __call__(self, row: Row) -> bytes:
        if row.name in self._named:
            templates = self._templates(row.namespace, row.name)
        elif (known := self._by_namespace.get(row.namespace)) is None:
            templates = self._by_namespace[row.namespace] = self._templates(row.namespace, "")
        else:
            templates = known
        path = row.path
        return path.replace(b"/", self._between).join(templates[0]) + path.join(templates[1])

    def _templates(self, namespace: str, name: str) -> tuple[Template, Template]:
        """For the links to Kubernetes' own URLs, and for the rest."""
        links = tuple(
            link for link, scope in self._scopes.items() if link != "self" and scope.allows(namespace, name)
        )
        if links not in self._by_links:
            own = [link for link in links if link in VERB_OF_LINK or (link == "view" and self._own_view)]
            below = {link: "" if link == "view" else f"/{link}" for link in links if link not in own}
            native = "".join(f'"{link}":"{self._native}{path}",' for link, path in below.items())
            rest = template(self._url, own, self._actions)
            self._by_links[links] = (
                _split(_OPENING.decode() + native),
                [rest[0].removeprefix(_OPENING), *rest[1:]],
            )
        return self._by_links[links]
