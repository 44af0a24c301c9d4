"""Finds where a path that an extension has claimed leads. Like the proxy, this needs no cache."""

from collections.abc import Mapping

from msgspec.json import encode

from gateway.auth.authenticator import Caller
from gateway.extensions.host.caller import AsCaller, rooted
from gateway.extensions.host.faults import blaming
from gateway.extensions.interface import Extension, Forward


class Aliases:
    def __init__(self, extensions: Mapping[str, Extension]) -> None:
        self._claimed = {
            f"{alias.prefix}/": (name, alias) for name, each in extensions.items() for alias in each.aliases
        }
        self._prefixes = tuple(sorted(self._claimed, key=len, reverse=True))
        # The first segment of each.
        self.roots = {prefix.split("/")[1] for prefix in self._prefixes}

    def claims(self, path: str) -> bool:
        return f"{path}/".startswith(self._prefixes)

    async def route(self, caller: Caller, path: str) -> Forward | bytes:
        """Of a path that is claimed: where it leads, or the JSON that is there."""
        name, alias = self._claimed[next(filter(f"{path}/".startswith, self._prefixes))]
        with blaming(name, f"to route {alias.prefix}"):
            found = await alias.route(AsCaller(caller.cluster.connection, caller.identity), path)
            return (
                Forward(rooted(found.path), found.renaming) if isinstance(found, Forward) else encode(found)
            )
