"""Kubeconfigs for `--attach`. Each context is a cluster to Drover, even where many lead to one API server."""

import json
from collections.abc import Mapping
from pathlib import Path

from bench.rig.objects import Object
from bench.rig.servers import Drover


def context(kubeconfig: Path, *, server: str | None = None, user: Object | None = None) -> Object:
    """A control plane's cluster and admin, or the same with another address or credential."""
    config = json.loads(kubeconfig.read_text())
    cluster = config["clusters"][0]["cluster"] | ({"server": server} if server else {})
    return {"cluster": cluster, "user": user or config["users"][0]["user"]}


def write_contexts(path: Path, contexts: Mapping[str, Object]) -> Path:
    config = {
        "kind": "Config",
        "clusters": [{"name": name, "cluster": each["cluster"]} for name, each in contexts.items()],
        "users": [{"name": name, "user": each["user"]} for name, each in contexts.items()],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}} for name in contexts],
    }
    path.write_text(json.dumps(config))
    return path


def cluster_ids(drover: Drover) -> dict[str, str]:
    """By name."""
    with drover.client() as client:
        clusters = client.get("/v1/management.cattle.io.clusters").raise_for_status().json()["data"]
    return {each["spec"]["displayName"]: each["id"] for each in clusters}
