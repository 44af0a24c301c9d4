"""Large encoded entries of an object's `data`, such as a Helm release. Extensions say which there are."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from gateway.shapes import Object, dig, mapping, text


class Payload(Struct, frozen=True):
    """An entry of `data` that /v1 leaves out unless the request's `parameter` is true, and that a PUT keeps."""

    types: Sequence[str]
    # Only objects with these hold one.
    labels: Mapping[str, str]
    key: str
    parameter: str
    # Takes the object's kind and the entry. None sends the entry as it is.
    decode: Callable[[str, str], Any]

    def marks(self, obj: Object) -> bool:
        return self.labels.items() <= mapping(dig(obj, "metadata", "labels")).items()

    def of(self, obj: Object) -> str:
        """The entry, or "" if the object holds none."""
        return text(dig(obj, "data", self.key)) if self.marks(obj) else ""


# By type id.
PAYLOADS: dict[str, Payload] = {}
