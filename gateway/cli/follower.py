"""The work of `drover watch`: which watches to run in which clusters, and keeping their place."""

import asyncio
import signal
from collections.abc import Sequence
from contextlib import aclosing, suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateway.cli.clusters import DEFAULT_CLUSTER, cluster_id
from gateway.cli.displays import Display
from gateway.cli.session import write_private
from gateway.client.endpoint import Endpoint
from gateway.client.subscription import Subscription
from gateway.client.tracker import Event, Place, Watch
from gateway.errors import SetupError
from gateway.shapes import dig, text

SAVE_SECONDS = 1

# The user's own watches name their cluster whenever this one runs, so none of them is the same.
_FLEET = Watch("management.cattle.io.cluster")


class _Saved(Struct):
    url: str
    places: list[tuple[Watch, Place]]


class PlaceFile:
    """Written only after events have been printed, so a crash may repeat some but loses none."""

    def __init__(self, path: Path, url: str) -> None:
        self._path = path
        self._url = url
        self._written = b""

    def load(self) -> dict[Watch, Place]:
        try:
            saved = msgspec.json.decode(self._path.read_bytes(), type=_Saved)
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise SetupError(f"cannot read {self._path}: {error.strerror}") from error
        except (ValueError, RecursionError):
            raise SetupError(f"{self._path} was not written by `drover watch --resume`") from None
        if saved.url != self._url:
            raise SetupError(f"{self._path} holds a place at {saved.url}; name another file")
        return dict(saved.places)

    def save(self, places: dict[Watch, Place]) -> None:
        if (content := msgspec.json.encode(_Saved(self._url, list(places.items())))) != self._written:
            write_private(self._path, content)
            self._written = content


def _limited_endpoint(endpoint: Endpoint, clusters: Sequence[str]) -> Endpoint | None:
    """Where to connect if the token is limited to the one cluster asked for. It cannot look up a name."""
    if len(set(clusters)) > 1 or endpoint.accepts_token():
        return None
    inside = endpoint.within(clusters[0] if clusters else DEFAULT_CLUSTER)
    return inside if inside.accepts_token() else None


class Follower:
    def __init__(
        self, endpoint: Endpoint, watches: Sequence[Watch], clusters: Sequence[str] | None, display: Display
    ) -> None:
        """`clusters` is None for all, and empty for the one that the endpoint addresses."""
        inside = None if clusters is None else _limited_endpoint(endpoint, clusters)
        self._subscription = Subscription(inside or endpoint)
        self._limited = inside is not None
        self._watches = watches
        self._clusters = clusters
        self._display = display
        # By id.
        self._names: dict[str, str] = {}
        self._fleet_known = False
        # Places from the last run that no watch has taken up.
        self._saved: dict[Watch, Place] = {}
        self._begun: set[Watch] = set()

    async def run(self, file: PlaceFile | None) -> None:
        """Until SIGINT or SIGTERM."""
        stop = asyncio.Event()
        for number in signal.SIGINT, signal.SIGTERM:
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        self._saved = file.load() if file else {}
        if self._clusters is None or (self._clusters and not self._limited):
            self._subscription.watch(_FLEET)
        else:
            self._start(self._clusters[0] if self._clusters else "")
        with self._display.open():
            following = asyncio.create_task(self._follow())
            following.add_done_callback(lambda _: stop.set())
            try:
                # After a failure to print, the place is ahead of what was shown, and must not be saved.
                while not following.done():
                    if file:
                        places = self._saved | self._subscription.places
                        file.save({watch: place for watch, place in places.items() if watch is not _FLEET})
                    self._display.refresh()
                    if stop.is_set():
                        return
                    with suppress(TimeoutError):
                        await asyncio.wait_for(stop.wait(), SAVE_SECONDS if file else 0.25)
                following.result()
            finally:
                following.cancel()

    async def _follow(self) -> None:
        async with aclosing(self._subscription.events()) as events:
            async for event in events:
                watch = event.watch
                if watch and event.kind == "error" and watch not in self._begun and self._must_work(watch):
                    raise SetupError(f"cannot watch {watch.type}: {event.error}")
                if watch and event.kind in ("synced", "resumed"):
                    self._begun.add(watch)
                if watch is _FLEET:
                    self._fleet_changed(event)
                else:
                    self._show(event)

    def _must_work(self, watch: Watch) -> bool:
        """Among all clusters, some may lack a type or be down."""
        return watch is _FLEET or self._clusters is not None

    def _show(self, event: Event) -> None:
        id = event.watch.cluster if event.watch else ""
        self._display.show(event, self._names.get(id, id))

    def _start(self, cluster: str) -> None:
        for each in self._watches:
            watch = replace(each, cluster=cluster)
            self._subscription.watch(watch, self._saved.pop(watch, None))

    def _drop(self, cluster: str) -> None:
        self._start(cluster)
        for each in self._watches:
            watch = replace(each, cluster=cluster)
            for event in self._subscription.unwatch(watch):
                self._show(event)
            self._display.forget(watch)

    def _fleet_changed(self, event: Event) -> None:
        id = text(event.object.get("id"))
        if event.kind in ("create", "change"):
            self._names[id] = text(dig(event.object, "spec", "displayName")) or id
            if self._clusters is None:
                self._start(id)
        elif event.kind == "remove":
            if self._clusters is None:
                self._drop(id)
            del self._names[id]
        elif event.kind == "synced" and not self._fleet_known:
            self._fleet_known = True
            for name in self._clusters or ():
                self._start(cluster_id(self._names, name))
            if self._clusters is None:
                for gone in {watch.cluster for watch in self._saved if watch.cluster} - self._names.keys():
                    self._drop(gone)
