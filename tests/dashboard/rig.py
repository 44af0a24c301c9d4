"""A Drover that serves the built Dashboard for two clusters: `local`, and `production` with a node."""

from contextlib import contextmanager
from dataclasses import dataclass

import httpx

from bench.rig.kube import Kube
from bench.rig.kubelet import Kubelet
from bench.rig.servers import Drover
from gateway.embedded.plane import ControlPlane
from tests.manual import ROOT
from tests.people import answers, ok

SERVE_DASHBOARD = f"--dashboard={ROOT / 'dashboard/dist'}"


@dataclass
class Fleet:
    drover: Drover
    api: httpx.Client
    local: Kube
    # The rest is of `production`.
    id: str
    kube: Kube
    kubelet: Kubelet


@contextmanager
def running_fleet(directory):
    with (
        ControlPlane(directory / "local") as local_plane,
        ControlPlane(directory / "production") as plane,
        Kube(local_plane.kubeconfig) as local,
        Kube(plane.kubeconfig) as kube,
        Kubelet(kube, "worker-1") as kubelet,
        Drover(local_plane.kubeconfig, directory / "drover", tls=True, args=[SERVE_DASHBOARD]) as drover,
        drover.client() as api,
    ):
        registration = {"name": "production", "kubeconfig": plane.kubeconfig.read_text()}
        id = ok(api.post("/v3/clusters", json=registration))["id"]
        answers(api, f"/k8s/clusters/{id}/v1/counts")
        yield Fleet(drover, api, local, id, kube, kubelet)
