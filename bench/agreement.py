"""Times are worth comparing only if both servers do the same work, so their answers are compared first.

An essence is the part of a reply on which they must agree.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from random import Random

import msgspec

from bench.dashboard import Draw, Request
from bench.dataset import Dataset
from bench.rig.objects import Object
from bench.rig.servers import Server

Essence = Callable[[Object], list[object]]

DRAWS = 3
PATIENCE_SECONDS = 5


class WrongAnswer(Exception):
    """A server refused a request, or two servers answered it differently."""


def listing(reply: Object) -> list[object]:
    return [("count", reply.get("count", 0)), *(row["id"] for row in reply["data"])]


def extent(reply: Object) -> list[object]:
    """For a page in an order with ties, which Steve leaves unordered."""
    return [reply.get("count", 0), len(reply["data"])]


def members(reply: Object) -> list[object]:
    return sorted(row["id"] for row in reply["data"])


def identity(reply: Object) -> list[object]:
    return [reply["id"]]


def summary(reply: Object) -> list[object]:
    return [
        *listing(reply),
        *(item for each in reply.get("summary", ()) for item in sorted(each["counts"].items())),
    ]


def counts(reply: Object) -> list[object]:
    """Totals only: Drover flags some states differently on purpose."""
    by_type = reply["data"][0]["counts"]
    return [
        (kind, namespace, counted.get("count"))
        for kind in ("pod", "configmap", "node")
        for namespace, counted in [
            ("", by_type[kind]["summary"]),
            *sorted(by_type[kind].get("namespaces", {}).items()),
        ]
    ]


def schemas(reply: Object) -> list[object]:
    """The watchable Kubernetes types. Each server adds types of its own, and Steve has no order."""
    watchable = (row for row in reply["data"] if "watch" in (row.get("attributes") or {}).get("verbs", ()))
    return sorted(row["id"] for row in watchable if "cattle.io" not in row["id"])


def one_object(reply: Object) -> list[object]:
    return [reply.get("id"), reply["metadata"]["uid"], reply["metadata"]["resourceVersion"], reply["spec"]]


@dataclass(frozen=True)
class Check:
    draw: Draw
    essence: Essence = listing

    def verify(self, servers: Sequence[Server], data: Dataset) -> None:
        """Raise WrongAnswer unless all servers agree on a few requests. The data must be at rest."""
        rng = Random("checked")
        for request in dict.fromkeys(self.draw(rng, data) for _ in range(DRAWS)):
            # A server that has just started may still be loading the types that it counts.
            deadline = time.monotonic() + PATIENCE_SECONDS
            while difference := self._difference(servers, request):
                if time.monotonic() > deadline:
                    raise WrongAnswer(f"{difference}, for {request.path:.200}")
                time.sleep(1)

    def _difference(self, servers: Sequence[Server], request: Request) -> str | None:
        for items in zip_longest(*(self._ask(server, request) for server in servers)):
            if any(item != items[0] for item in items):
                pairs = zip(servers, items, strict=True)
                return " but ".join(f"{server.name} has {item!r:.200}" for server, item in pairs)
        return None

    def _ask(self, server: Server, request: Request) -> list[object]:
        with server.anonymous(request.headers(server.headers(request.user))) as client:
            reply = client.get(request.target)
        asked = f"{request.path:.200}"
        if reply.status_code != 200:
            raise WrongAnswer(f"{server.name} answered {reply.status_code} {reply.text:.200} to {asked}")
        if request.gzip != (reply.headers.get("Content-Encoding") == "gzip"):
            raise WrongAnswer(f"{server.name} did not follow Accept-Encoding for {asked}")
        try:
            return self.essence(msgspec.json.decode(reply.content))
        except (LookupError, msgspec.DecodeError) as error:
            raise WrongAnswer(f"{server.name}'s reply to {asked} is malformed: {error!r}") from error
