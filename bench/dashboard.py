"""Requests in the shapes that the Rancher Dashboard sends, drawn with varying pages, text and users."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random
from urllib.parse import quote

from bench.dataset import TENANTS, TIERS, Dataset
from bench.rig.servers import Headers
from gateway.kube.tables import TABLE

PAGE_SIZE = 100
EVERYTHING = "pagesize=100000"
SYSTEM_NAMESPACES = ("kube-node-lease", "kube-public", "kube-system")
SEARCHED = (
    "metadata.state.name",
    "metadata.name",
    "metadata.namespace",
    "spec.containers.image",
    "metadata.fields[1]",
    "metadata.fields[5]",
    "spec.nodeName",
)


@dataclass(frozen=True)
class Request:
    path: str
    user: str | None = None
    gzip: bool = False
    accept: str = "application/json"

    @property
    def target(self) -> str:
        """The path as a browser would encode it."""
        return quote(self.path, safe="/?&=,()[]!")

    def headers(self, credential: Headers) -> Headers:
        return [
            *credential,
            ("Accept", self.accept),
            ("Accept-Encoding", "gzip" if self.gzip else "identity"),
        ]


Draw = Callable[[Random, Dataset], Request]


def first_page(rng: Random, data: Dataset) -> Request:
    return _page("pods", 1, _visible(rng, data))


def any_page(rng: Random, data: Dataset) -> Request:
    return _page("pods", _depth(rng, data.pod_count), _visible(rng, data))


def gzipped_page(rng: Random, data: Dataset) -> Request:
    return replace(any_page(rng, data), gzip=True)


def page_by_label(rng: Random, data: Dataset) -> Request:
    label = f"filter=metadata.labels[tier] IN ({rng.choice(TIERS)})"
    return _page("pods", _depth(rng, data.pod_count // len(TIERS)), label, _visible(rng, data))


def restricted_page(rng: Random, data: Dataset) -> Request:
    return replace(_page("pods", _depth(rng, data.pod_count // len(TENANTS))), user=rng.choice(TENANTS))


def search_page(rng: Random, data: Dataset) -> Request:
    """What someone has typed so far of a pod's name, its node or a state."""
    pod = rng.choice(data.pods)
    word = rng.choice((pod.owner, pod.owner, pod.node, "crashloop"))
    typed = word[: rng.randint(3, len(word))]
    terms = ",".join(f'{field}~"{typed}"' for field in SEARCHED)
    return _page("pods", 1, f"filter={terms}", _visible(rng, data))


def config_map_page(rng: Random, data: Dataset) -> Request:
    return _page("configmaps", 1, _visible(rng, data))


def pods_of_nodes(rng: Random, data: Dataset) -> Request:
    terms = ",".join(f'spec.nodeName="{node}"' for node in sorted(rng.sample(data.nodes, PAGE_SIZE)))
    return replace(_get("pods", EVERYTHING, f"filter={terms}"), gzip=True)


def state_summary(rng: Random, data: Dataset) -> Request:
    return _get("pods", _visible(rng, data), "summary=metadata.state.name&summaryonly&summarynamespaced")


def one_pod(rng: Random, data: Dataset) -> Request:
    pod = rng.choice(data.pods)
    return _get(f"pods/{pod.namespace}/{pod.name}")


def proxied_pod(rng: Random, data: Dataset) -> Request:
    pod = rng.choice(data.pods)
    return Request(f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}")


def all_of(plural: str) -> Draw:
    return lambda rng, data: _get(plural, EVERYTHING)


def pod_table(rng: Random, data: Dataset) -> Request:
    """What a cache of pods has to ask the API server for."""
    return Request("/api/v1/pods?includeObject=Object", accept=TABLE)


def one_pod_table(rng: Random, data: Dataset) -> Request:
    """What the API server is asked for one object with its cells."""
    return Request(f"{proxied_pod(rng, data).path}?includeObject=Object", accept=TABLE)


def _get(path: str, *parameters: str) -> Request:
    return Request(f"/v1/{path}?" + "&".join((*parameters, "exclude=metadata.managedFields")))


def _page(plural: str, number: int, *filters: str) -> Request:
    return _get(plural, f"page={number}", f"pagesize={PAGE_SIZE}", "sort=metadata.name", *filters)


def _visible(rng: Random, data: Dataset) -> str:
    """The filter that hides system namespaces. One more is hidden at random, to vary the rows."""
    return f"filter=metadata.namespace NOTIN ({','.join((*SYSTEM_NAMESPACES, rng.choice(data.namespaces)))})"


def _depth(rng: Random, rows: int) -> int:
    """A page that is full even with a twentieth of `rows` hidden."""
    return rng.randint(1, max(1, rows * 19 // 20 // PAGE_SIZE))
