"""What discovery says of one kind, and the names and paths that follow from it."""

from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote

from gateway.errors import bad_request
from gateway.shapes import type_id


@dataclass(frozen=True)
class PrinterColumn:
    name: str
    type: str
    path: str


@dataclass(frozen=True)
class Definition:
    """What a CustomResourceDefinition adds for one of its versions."""

    uid: str
    columns: tuple[PrinterColumn, ...]
    has_observed_generation: bool
    description: str
    # Of the schemas by which the API server prunes and defaults the objects that it reads.
    digest: bytes


@dataclass(frozen=True)
class Resource:
    group: str
    version: str
    kind: str
    plural: str
    namespaced: bool = False
    verbs: tuple[str, ...] = ()
    # Each subresource's name and verbs.
    subresources: tuple[tuple[str, tuple[str, ...]], ...] = ()
    # The group's preferred version, if this kind is not served in it.
    preferred_version: str = ""
    definition: Definition | None = None
    aggregated: bool = False

    @cached_property
    def id(self) -> str:
        return type_id(self.group, self.kind)

    @cached_property
    def plural_name(self) -> str:
        return f"{self.group}.{self.plural}" if self.group else self.plural

    @cached_property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @cached_property
    def root(self) -> str:
        return f"/apis/{self.api_version}" if self.group else f"/api/{self.version}"

    def path(self, namespace: str = "", name: str = "") -> str:
        inside = f"/namespaces/{_segment(namespace)}" if namespace and self.namespaced else ""
        return f"{self.root}{inside}/{self.plural}{f'/{_segment(name)}' if name else ''}"


def object_id(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def escape(name: str) -> str:
    """A name as one segment of a URL path. The result also needs no escaping in JSON."""
    return quote(name, safe=":@")


def _segment(name: str) -> str:
    # The API server decodes a path before it splits it, so escaping cannot keep these inside one segment.
    if name in (".", "..") or "/" in name:
        raise bad_request(f"{name!r} cannot be the name of a Kubernetes object")
    return escape(name)
