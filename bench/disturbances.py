"""Measures that need something else going on: a delete, a project, a long reply, a relist."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from random import Random
from statistics import median

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from bench import dashboard, floors
from bench.dashboard import Draw, Request
from bench.measures import LOAD_TIMEOUT, ROW_REQUESTS, ROW_SECONDS, Run, Samples, asking, repeat, requests
from bench.rig import objects
from bench.rig.kubelet import Kubelet
from bench.rig.waiting import wait_for
from gateway.embedded.install import APISERVER

DELETES = 3
DEBOUNCE_MS = 4000
DISTURBED_SECONDS = 4
# Between pages, so that they do not take the loop from what they run beside.
PAGE_GAP_SECONDS = 0.01
PROJECT_NAMESPACES = 5
PROJECT = "field.cattle.io/projectId"
LOG_LINES, LOG_LINE_BYTES = 2000, 50_000


def own_delete(run: Run) -> Samples:
    """From a DELETE until a list, fetched as the Dashboard does whenever its socket says so, shows it."""
    namespace = run.data.namespaces[0]
    with run.server.client() as client, run.server.websocket() as socket:
        socket.send(
            json.dumps({"resourceType": "pod", "mode": "resource.changes", "debounceMs": DEBOUNCE_MS})
        )

        def notified() -> None:
            while json.loads(socket.recv(3 * DEBOUNCE_MS / 1000))["name"] != "resource.changes":
                pass

        def sample() -> float:
            name = f"doomed-{Random().randbytes(4).hex()}"
            pod = run.kube.create(objects.pod(namespace, name, node=run.data.nodes[0]))
            try:
                notified()
                began = time.perf_counter()
                client.delete(f"/v1/pods/{namespace}/{name}").raise_for_status()
                while True:
                    notified()
                    rows = client.get("/v1/pods", params={"filter": f"metadata.name={name}"}).json()["data"]
                    if all("deletionTimestamp" in row["metadata"] for row in rows):
                        return time.perf_counter() - began
            finally:
                run.kube.delete(pod)

        return repeat(sample, DELETES, DISTURBED_SECONDS * 2)


def v3_page(run: Run) -> Samples:
    """The time for 100 pods of a project at /v3, over that for as many at /v1."""
    namespaces = run.data.namespaces[:PROJECT_NAMESPACES]
    ids = sorted(f"{pod.namespace}:{pod.name}" for pod in run.data.pods if pod.namespace in namespaces)

    def assign(project: str | None) -> None:
        label = project and project.partition(":")[2]
        metadata = {"annotations": {PROJECT: project}, "labels": {PROJECT: label}}
        for name in namespaces:
            run.kube.patch(objects.named("v1", "Namespace", name), {"metadata": metadata})

    def page(rng: Random, data: object) -> Request:
        marker = rng.choice(ids[: -dashboard.PAGE_SIZE])
        return Request(f"/v3/project/{project}/pods?limit={dashboard.PAGE_SIZE}&marker={marker}")

    with run.server.client() as client:
        created = client.post("/v3/projects", json={"name": "timed", "clusterId": "local"})
        project = created.raise_for_status().json()["id"]
        try:
            assign(project)
            path = f"/v3/project/{project}/pods?limit=1"
            wait_for(
                lambda: client.get(path).raise_for_status().json()["pagination"]["total"] >= len(ids),
                "the project's pods",
            )
            plain = median(requests(dashboard.any_page, seconds=1)(run))
            return [seconds / plain for seconds in requests(page, seconds=1)(run)]
        finally:
            assign(None)
            client.delete(f"/v3/projects/{project}")


def beside_whole_list(run: Run) -> Samples:
    return _pages_beside(run, dashboard.all_of("pods"))


def beside_log(run: Run) -> Samples:
    with _long_log(run) as log:
        return _pages_beside(run, log)


def proxied_stream(run: Run) -> Samples:
    """The time for a pod's log through the proxy, over that straight from the API server."""
    with (
        _long_log(run) as log,
        asking(run, run.server, log) as proxied,
        asking(run, floors.api_server_of(run), log) as direct,
    ):
        return repeat(lambda: proxied() / direct(), ROW_REQUESTS, ROW_SECONDS)


def beside_relist(run: Run) -> Samples:
    """A restart of the API server ends every watch, and leaves it no history to resume from."""
    with run.churn.paused():
        # A watch that has seen the latest revision could resume.
        run.kube.delete(run.kube.create(objects.config_map(run.data.namespaces[0], "passing")))
        run.plane.kill(APISERVER)
        time.sleep(1)
        wait_for(lambda: _metric(run, "drover_types_behind"), "the API server", timeout=LOAD_TIMEOUT)

        def caught_up() -> bool:
            return [sample.value for sample in _metric(run, "drover_types_behind")] == [0]

        samples = _pages_during(
            run, lambda: wait_for(caught_up, "relists", timeout=LOAD_TIMEOUT, interval=0.25)
        )
        run.plane.wait_ready()
        return samples


def longest_hold(run: Run) -> Samples:
    """The most that the event loop has run a timer late by, since the server started."""
    return [sample.value for sample in _metric(run, "drover_loop_lag_max_seconds")]


def _metric(run: Run, name: str) -> list[Sample]:
    """Empty while the API server is down, since it decides who may read metrics."""
    with run.server.client() as client:
        reply = client.get("/metrics")
    families = text_string_to_metric_families(reply.text if reply.is_success else "")
    return [sample for family in families for sample in family.samples if sample.name == name]


@contextmanager
def _long_log(run: Run) -> Iterator[Draw]:
    with Kubelet(run.kube) as kubelet:
        pod = kubelet.run(run.data.namespaces[0], "talkative")
        pod.log(*["x" * LOG_LINE_BYTES] * LOG_LINES)
        yield lambda rng, data: Request(f"{pod.path}/log", accept="*/*")


def _pages_beside(run: Run, draw: Draw) -> Samples:
    return _pages_during(run, lambda: requests(draw, seconds=DISTURBED_SECONDS)(run))


def _pages_during(run: Run, disturb: Callable[[], object]) -> Samples:
    over = threading.Event()
    with ThreadPoolExecutor(1) as pool, asking(run, run.server, dashboard.any_page) as page:
        disturbance = pool.submit(disturb)
        disturbance.add_done_callback(lambda _: over.set())
        samples = [page()]
        while not over.wait(PAGE_GAP_SECONDS):
            samples.append(page())
        disturbance.result()
    return samples
