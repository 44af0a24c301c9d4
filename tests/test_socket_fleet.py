"""One socket serves several clusters."""

from bench.rig.kube import Kube
from gateway.embedded.plane import ControlPlane
from tests.people import answers, ok
from tests.sockets import add, subscribe

TYPE = "podtemplate"


def test_a_watch_names_its_cluster_and_ends_alone_when_that_is_removed(drover, api, kube, ns, user, tmp_path):
    with ControlPlane(tmp_path, controllers=False) as plane, Kube(plane.kubeconfig) as remote:
        cluster = ok(api.post("/v3/clusters", json={"name": ns, "kubeconfig": plane.kubeconfig.read_text()}))
        id = cluster["id"]
        answers(api, f"/k8s/clusters/{id}/v1/podtemplates")
        remote.namespace(ns)
        with subscribe(drover) as socket, subscribe(drover, user) as stranger:
            socket.watch(TYPE, namespace=ns)
            assert socket.watch(TYPE, namespace=ns, cluster=id)["cluster"] == id
            add(remote, ns, "there")
            event = socket.expect("create", "there")
            assert event["cluster"] == id
            assert (
                event["data"]["links"]["self"] == f"{drover.url}/k8s/clusters/{id}/v1/podtemplates/{ns}/there"
            )

            # A Kubernetes identity holds in its own cluster only.
            stranger.send("schema", cluster=id)
            assert "watch not allowed" in stranger.failure()

            socket.watch("apigroup", cluster=id)
            ok(api.delete(cluster["links"]["self"]))
            running = {TYPE, "apigroup"}
            while running:
                stop = socket.until(lambda frame: frame["name"] == "resource.stop")[-1]
                assert stop["cluster"] == id
                running.remove(stop["resourceType"])
            socket.send(TYPE, cluster=id)
            assert "watch not allowed" in socket.failure()

            add(kube, ns, "here")
            assert "cluster" not in socket.expect("create", "here")
        answers(api, f"/v3/clusters/{id}", 404)
