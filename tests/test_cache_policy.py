"""--warm, --idle-seconds and --no-cache."""

import asyncio
import gc
import weakref

import pytest

from bench.rig import objects
from bench.rig.contexts import cluster_ids, context, write_contexts
from bench.rig.waiting import wait_for
from gateway.access.identity import Identity
from gateway.clusters.cluster import CachePolicy
from gateway.clusters.registry import Registry
from gateway.errors import SetupError
from gateway.kube.kubeconfig import from_file
from gateway.management.service import Management
from gateway.query.params import Query
from gateway.v1.directory import Directories
from tests.checked import checked_drover
from tests.sockets import subscribe

# A cache holds a connection for each type: about 70, so `local` alone has fewer than three times this many.
WATCHES = 40


@pytest.fixture(scope="module")
def fleet(plane, tmp_path_factory):
    directory = tmp_path_factory.mktemp("policy")
    contexts = {name: context(plane.kubeconfig) for name in ("hot", "cold")}
    flags = ["--warm=hot", "--idle-seconds=1", "--no-cache=ConfigMaps", "--no-cache=apps.replicaset"]
    attach = f"--attach={write_contexts(directory / 'contexts', contexts)}"
    with checked_drover(plane.kubeconfig, directory, args=[attach, *flags]) as server:
        wait_for(lambda: contexts.keys() <= cluster_ids(server).keys(), "the attached clusters")
        yield server


@pytest.fixture(scope="module")
def admin(fleet):
    with fleet.client() as client:
        yield client


def connections(fleet):
    return fleet.processes()[0].num_fds()


def test_a_cache_runs_while_warm_used_or_watched_and_is_released_when_idle(kube, fleet, admin, ns):
    cold = f"/k8s/clusters/{cluster_ids(fleet)['cold']}/v1"
    wait_for(lambda: connections(fleet) > 3 * WATCHES, "the warm cluster to load unasked")
    wait_for(lambda: not admin.get("/v1/search?cluster=local&cluster=hot").json()["incomplete"], "all of it")
    resting = connections(fleet)

    with subscribe(fleet, path=f"{cold}/subscribe") as socket:
        socket.watch("pod", namespace=ns)
        with pytest.raises(TimeoutError):
            socket.next(2)
        wait_for(lambda: connections(fleet) > resting + WATCHES, "the watched cluster to load")
        kube.create(objects.pod(ns, "first"))
        socket.expect("create", "first")
    wait_for(lambda: connections(fleet) < resting + WATCHES / 2, "the release")
    assert connections(fleet) > 3 * WATCHES

    kube.create(objects.pod(ns, "second"))
    assert admin.get(f"{cold}/pods/{ns}").json()["count"] == 2


def test_a_type_left_out_of_the_cache_is_still_read_and_written_by_id(admin, ns):
    admin.post("/v1/configmaps", json=objects.config_map(ns, "left-out")).raise_for_status()
    assert admin.get(f"/v1/configmaps/{ns}/left-out").is_success
    assert admin.get("/v1/search?q=left-out&cluster=local").json()["data"] == []
    for type in "configmap", "apps.replicaset":
        refused = admin.get(f"/v1/{type}")
        assert (refused.status_code, "left out of the cache" in refused.text) == (405, True)
        assert "watch" not in admin.get(f"/v1/schemas/{type}").json()["attributes"]["verbs"]


@pytest.mark.parametrize(
    "name",
    [
        "rbac.authorization.k8s.io.roles",
        "rbac.authorization.k8s.io.rolebinding",
        "management.cattle.io.tokens",
    ],
)
def test_types_that_drover_depends_on_cannot_be_left_out(name):
    with pytest.raises(SetupError, match=name):
        CachePolicy(uncached=[name])


def test_a_released_cache_is_freed_with_all_that_was_derived_from_it(plane, fleet):
    async def scenario():
        credentials = from_file(plane.kubeconfig)
        registry = Registry(credentials, CachePolicy(idle_seconds=0.2))
        try:
            management = await Management.open(registry)
            cluster = registry.add("c-freed", "freed", credentials, attached=True)
            identity = Identity("admin", (), admin=True)
            with cluster.held():
                viewer = await Directories(management).enter(identity, cluster, "")
                for type in "namespace", "count", "schema":
                    await viewer.types.all()[type].list(viewer, Query())
            parts = [weakref.ref(feed.store) for feed in viewer.live.cache.feeds.values()]
            parts += map(weakref.ref, (viewer.live, viewer.types))
            del viewer
            async with asyncio.timeout(20):
                while any(part() for part in parts):
                    await asyncio.sleep(0.05)
            assert not cluster.awake
        finally:
            await registry.close()

    gc.disable()
    try:
        asyncio.run(scenario())
    finally:
        gc.enable()
