"""The ways of taking a figure from a running server. Each gives samples, in seconds or in bytes."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import TypeVar

from websockets.sync.client import ClientConnection

from bench import dashboard, wire
from bench.churn import SETTLE_SECONDS, Churn, Restarts
from bench.dashboard import Draw
from bench.dataset import Dataset
from bench.rig.kube import Kube
from bench.rig.servers import Server
from bench.rig.waiting import wait_for
from gateway.embedded.plane import ControlPlane

T = TypeVar("T")
Samples = list[float]

ROW_SECONDS = 2
ROW_REQUESTS = 2000
CROWD = 16
START_SECONDS = 25
SECOND_TYPE_DELAY = 10
SOCKETS = 200
EVENTS = 200
EVENT_SECONDS = 8
EVENT_TIMEOUT = 30
LOAD_TIMEOUT = 900


@dataclass
class Run:
    """One server's turn. `load` takes the figures that only a fresh process can give."""

    server: Server
    data: Dataset
    plane: ControlPlane
    kube: Kube
    churn: Churn
    starts: Samples = field(default_factory=list)
    second_type: Samples = field(default_factory=list)
    memory_loaded: Samples = field(default_factory=list)
    # The mean size of what was last timed.
    reply_bytes: int = 0

    def load(self, starts: int) -> None:
        """Leave the server running with pods and ConfigMaps loaded, after up to `starts` timed starts."""
        repeat(self._load, starts, START_SECONDS)

    def _load(self) -> None:
        self.starts.append(self._start())
        time.sleep(SECOND_TYPE_DELAY)
        self.second_type += requests(dashboard.config_map_page, count=1)(self)
        self.memory_loaded += memory(self)

    def _start(self) -> float:
        self.server.stop()
        began = time.perf_counter()
        self.server.start()
        request = dashboard.first_page(Random("start"), self.data)
        shown = self.data.pod_count - self.data.pod_count // self.data.namespace_count
        with self.server.anonymous(request.headers(self.server.headers())) as client:

            def has_every_pod() -> bool:
                reply = client.get(request.target, timeout=LOAD_TIMEOUT)
                return reply.is_success and reply.json().get("count") == shown

            wait_for(has_every_pod, f"{self.server.name}'s first page", timeout=LOAD_TIMEOUT)
            return time.perf_counter() - began


Measure = Callable[[Run], Samples]


def repeat(sample: Callable[[], T], count: int, seconds: float) -> list[T]:
    """Sample `count` times, or fewer if `seconds` run out, but at least once."""
    deadline = time.monotonic() + seconds
    samples = [sample()]
    while len(samples) < count and time.monotonic() < deadline:
        samples.append(sample())
    return samples


@contextmanager
def asking(run: Run, target: wire.Target, draw: Draw, clients: int = 1) -> Iterator[Callable[[], float]]:
    """Gives a function that has every client ask once, and says how long that took for each reply."""
    rng, asked = Random("timed"), 0
    with ExitStack() as stack:
        connections = [stack.enter_context(closing(wire.Connection(target))) for _ in range(clients)]

        def sample() -> float:
            nonlocal asked
            asked += clients
            encoded = [wire.encode(draw(rng, run.data), target) for _ in connections]
            began = time.perf_counter()
            wire.exchange(connections, encoded)
            return (time.perf_counter() - began) / clients

        yield sample
        run.reply_bytes = sum(connection.received for connection in connections) // max(asked, 1)


def requests(
    draw: Draw, *, clients: int = 1, count: int = ROW_REQUESTS, seconds: float = ROW_SECONDS
) -> Measure:
    """The time per reply when `clients` ask at once. Every server is sent the same sequence."""

    def measure(run: Run) -> Samples:
        with asking(run, run.server, draw, clients) as sample:
            return repeat(sample, count // clients, seconds)

    return measure


def delivered_event(run: Run) -> Samples:
    """The server's CPU time per event and socket, when every socket watches all pods.

    A change is made only after the last one has reached every socket, so none is dropped or batched.
    Steve now and then ends a watch when its cores are busy; such a socket counts no further.
    """
    restarts = Restarts(run.kube, run.data)
    with run.churn.paused(), ExitStack() as stack:
        sockets = [stack.enter_context(run.server.websocket(compression=None)) for _ in range(SOCKETS)]
        for each in sockets:
            each.send(json.dumps({"resourceType": "pod"}))
        _deliver("resource.start", sockets)
        time.sleep(SETTLE_SECONDS)
        before = _cpu_seconds(run.server)
        deliveries = repeat(lambda: _deliver(restarts.one(), sockets), EVENTS, EVENT_SECONDS)
        return [(_cpu_seconds(run.server) - before) / sum(deliveries)]


def memory(run: Run) -> Samples:
    return [sum(process.memory_info().rss for process in run.server.processes())]


def peak_memory(run: Run) -> Samples:
    statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in run.server.processes())
    return [sum(int(status.split("VmHWM:")[1].split()[0]) << 10 for status in statuses)]


def _cpu_seconds(server: Server) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in server.processes())


def _deliver(text: str, sockets: list[ClientConnection]) -> int:
    """Wait for `text` on every socket, drop those whose watch ends first, and say how many remain."""
    deadline = time.monotonic() + EVENT_TIMEOUT

    def receives(socket: ClientConnection) -> bool:
        while text not in (frame := socket.recv(deadline - time.monotonic(), decode=True)):
            if "resource.stop" in frame:
                return False
        return True

    sockets[:] = filter(receives, sockets)
    if len(sockets) < SOCKETS * 0.9:
        raise ConnectionError(f"the server kept only {len(sockets)} of {SOCKETS} watches")
    return len(sockets)
