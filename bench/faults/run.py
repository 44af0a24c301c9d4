"""One run: rounds of changes, each with one fault in it, and then the audit."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from random import Random

import aiohttp
import uvloop

from bench.faults.audit import Audit, Findings, Outage
from bench.faults.subscriber import Subscriber
from bench.faults.truth import History, Listed, Truth, mirror_of
from bench.faults.views import NAMESPACES, View, draw_views
from bench.faults.writers import Writers
from bench.rig.kube import Kube
from bench.rig.servers import Drover, Server, Steve
from gateway.embedded.install import APISERVER
from gateway.embedded.plane import ControlPlane
from gateway.kube.client import Client
from gateway.kube.kubeconfig import from_file

SUBSCRIBERS = 50
GATEWAYS = 2
# A run draws on these in turn, and shuffles the result.
FAULTS = ("dropped sockets", "stalled readers", "killed gateway", "killed API server", "killed gateway")
MAX_AWAY_SECONDS = 4
MAX_STALL_SECONDS = 30
# At the end, mirrors are waited for until nobody has received anything in this long.
QUIET_SECONDS = 30


@dataclass(frozen=True)
class Result:
    server: str
    changes: int
    faults: Counter[str]
    findings: Findings
    logs: str


def fault_run(
    directory: Path,
    changes: int,
    faults: int,
    seed: int,
    steve: Path | None = None,
    progress: Callable[[str], None] = lambda text: None,
) -> Result:
    rng = Random(seed)
    views, plan = draw_views(SUBSCRIBERS, rng), list(islice(cycle(FAULTS), faults))
    rng.shuffle(plan)
    with ExitStack() as stack:
        plane, kube = _open_plane(stack, directory)
        for namespace in NAMESPACES:
            kube.namespace(namespace)
        for view in views:
            view.grant(kube)
        start = Listed.now(kube)
        servers: list[Server] = [
            Steve(steve, plane.kubeconfig) if steve else Drover(plane.kubeconfig, directory / f"drover-{n}")
            for n in range(GATEWAYS)
        ]
        for server in servers:
            stack.enter_context(server).headers()
        storm = _Storm(plane, kube, servers, rng, progress)
        end = uvloop.run(storm.run(views, plan, changes))

    progress("Reading the history back")
    with ExitStack() as stack:
        _, kube = _open_plane(stack, directory, "--watch-cache=false")
        history = History.read(kube, start, end)
    findings = Findings()
    for each in storm.subscribers:
        Audit(each.view, Truth(history, each.view), storm.outages, findings).run(
            each.journal, each.mirror, end
        )
    logs = "".join(server.log for server in servers)
    return Result(servers[0].name, len(history.events), Counter(plan), findings, logs)


def _open_plane(stack: ExitStack, directory: Path, *flags: str) -> tuple[ControlPlane, Kube]:
    plane = ControlPlane(
        directory / "plane", controllers=False, apiserver_flags=["--etcd-compaction-interval=0", *flags]
    )
    return stack.enter_context(plane), stack.enter_context(Kube(plane.kubeconfig))


class _Storm:
    def __init__(
        self,
        plane: ControlPlane,
        kube: Kube,
        servers: Sequence[Server],
        rng: Random,
        progress: Callable[[str], None],
    ) -> None:
        self.subscribers: list[Subscriber] = []
        self.outages: list[Outage] = []
        self._plane = plane
        self._kube = kube
        self._servers = servers
        self._rng = rng
        self._progress = progress

    async def run(self, views: Sequence[View], plan: Sequence[str], changes: int) -> int:
        """Gives the revision of the last change."""
        client = Client(from_file(self._plane.kubeconfig))
        writers = Writers(client, Random(self._rng.random()))
        try:
            async with aiohttp.ClientSession() as http, asyncio.TaskGroup() as group:
                self.subscribers = [
                    Subscriber(view, self._servers, http, Random(self._rng.random())) for view in views
                ]
                tasks = [group.create_task(each.run()) for each in self.subscribers]
                await self._until(lambda each: each.watching)
                share = -(-changes // len(plan))
                for number, fault in enumerate(plan, 1):
                    self._progress(f"Round {number} of {len(plan)}: {fault}")
                    before = self._rng.randrange(share // 2 + 1)
                    await writers.write(before)
                    await asyncio.gather(writers.write(share - before), self._inflict(fault, writers))
                end = await writers.finish()
                await self._settle()
                for task in tasks:
                    task.cancel()
        finally:
            await client.close()
        return end

    async def _inflict(self, fault: str, writers: Writers) -> None:
        rng = self._rng
        victims = rng.sample(self.subscribers, len(self.subscribers) // 3)
        # The writers get under way first.
        await asyncio.sleep(rng.uniform(0.05, 0.2))
        match fault:
            case "dropped sockets":
                for each in victims:
                    each.drop(rng.uniform(0, MAX_AWAY_SECONDS))
            case "stalled readers":
                for each in victims:
                    each.stall(rng.uniform(0, MAX_STALL_SECONDS))
            case "killed gateway":
                server = rng.choice(self._servers)
                server.kill()
                await asyncio.to_thread(server.start)
            case "killed API server":
                first, began_at = writers.revision, time.monotonic()
                last = await asyncio.to_thread(self._restart_api_server)
                self.outages.append(Outage(first, last, began_at))

    def _restart_api_server(self) -> int:
        plane = self._plane
        plane.kill(APISERVER)
        # Left to itself, it would come back after an ever longer pause.
        plane.stop(APISERVER)
        plane.start(APISERVER)
        plane.wait_ready()
        return Listed.now(self._kube).version

    async def _settle(self) -> None:
        items = Listed.now(self._kube).items
        wanted = {each: mirror_of(items, each.view) for each in self.subscribers}
        for each in self.subscribers:
            each.stall(0)
        await self._until(lambda each: each.mirror == wanted[each])

    async def _until(self, done: Callable[[Subscriber], bool]) -> None:
        """For every subscriber, or until all have gone quiet."""
        received, deadline = -1, 0.0
        while not all(map(done, self.subscribers)):
            if received != (received := sum(each.received for each in self.subscribers)):
                deadline = time.monotonic() + QUIET_SECONDS
            if time.monotonic() > deadline:
                return
            await asyncio.sleep(0.1)
