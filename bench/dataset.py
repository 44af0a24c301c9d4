"""The data that every figure is measured on. It follows from its size alone, so requests can name it."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import TypeVar

from bench.copies import SERIAL_DIGITS
from bench.rig import objects
from bench.rig.kube import Kube, rule

T = TypeVar("T")

TIERS = ("frontend", "backend", "batch")
TENANTS = tuple(f"tenant-{number}" for number in range(10))
REPLICAS = 10
WRITERS = 12


@dataclass(frozen=True)
class Pod:
    namespace: str
    name: str
    app: str
    owner: str
    tier: str
    node: str
    state: objects.PodState

    @property
    def config(self) -> str:
        return f"{self.owner}-config"

    def build(self) -> objects.Object:
        return objects.pod(
            self.namespace,
            self.name,
            state=self.state,
            app=self.app,
            config=self.config,
            node=self.node,
            labels={"tier": self.tier},
            owner=objects.absent_owner(self.owner),
        )


@dataclass(frozen=True)
class Dataset:
    """Pods and ConfigMaps spread evenly over namespaces, of which each tenant may read every tenth.

    Names are unique across namespaces, because Steve leaves ties in a sort unordered. The pods' owners
    do not exist, so a control plane that holds this data must run without controllers.
    """

    size: str
    seed: str
    pod_count: int
    config_map_count: int
    namespace_count: int
    node_count: int = 200
    # Only this share of the pods is created through the API server and has a name here. See `bench.copies`.
    copies: int = 1
    # Creates whatever else the cluster holds.
    extras: Callable[[Kube, "Dataset"], None] | None = None

    @cached_property
    def namespaces(self) -> list[str]:
        return [f"ns-{number:04}" for number in range(self.namespace_count)]

    @cached_property
    def nodes(self) -> list[str]:
        return [f"node-{number:03}" for number in range(self.node_count)]

    @cached_property
    def pods(self) -> list[Pod]:
        rng = Random(self.seed)
        pods: list[Pod] = []
        for workload in range(self.pod_count // self.copies // REPLICAS):
            namespace = self.namespaces[workload % self.namespace_count]
            app = rng.choice(objects.APPS)
            owner = f"{app}-{rng.randbytes(5).hex()}"
            for _ in range(REPLICAS):
                name = f"{owner}-{len(pods):0{SERIAL_DIGITS}x}"
                tier = TIERS[workload % len(TIERS)]
                state = objects.pod_state(rng)
                pods.append(Pod(namespace, name, app, owner, tier, rng.choice(self.nodes), state))
        return pods

    @cached_property
    def config_maps(self) -> list[tuple[str, str]]:
        """Namespaces and names: those that pods mount, then unused ones."""
        rng = Random(self.seed)
        mounted = sorted({(pod.namespace, pod.config) for pod in self.pods})
        return mounted + [
            (self.namespaces[number % self.namespace_count], f"settings-{rng.randbytes(6).hex()}")
            for number in range(self.config_map_count - len(mounted))
        ]

    def fill(self, kube: Kube) -> None:
        def open_namespace(number: int) -> None:
            kube.namespace(self.namespaces[number])
            readers = [rule("get list watch", "pods configmaps")]
            kube.grant(TENANTS[number % len(TENANTS)], readers, self.namespaces[number])

        in_parallel(open_namespace, range(self.namespace_count))
        in_parallel(lambda name: kube.create(objects.node(name)), self.nodes)
        in_parallel(lambda key: kube.create(objects.config_map(*key)), self.config_maps)
        in_parallel(lambda pod: kube.create(pod.build()), self.pods)
        if self.extras:
            self.extras(kube, self)


DATASETS = {
    each.size: each
    for each in (
        Dataset("small", "small", pod_count=1_000, config_map_count=1_000, namespace_count=20),
        Dataset("large", "large", pod_count=20_000, config_map_count=20_000, namespace_count=200),
        Dataset("huge", "large", pod_count=200_000, config_map_count=20_000, namespace_count=200, copies=10),
    )
}


def in_parallel(write: Callable[[T], object], items: Sequence[T]) -> None:
    with ThreadPoolExecutor(WRITERS) as pool:
        for _ in pool.map(write, items):
            pass
