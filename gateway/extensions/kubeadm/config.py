"""kubeadm.config: one object, gathered from where each version of kubeadm keeps its parts."""

import re
from collections.abc import Iterator
from typing import Any

from gateway.extensions.interface import ComputedType, Group, Input, Object, dig, entries, mapping, text
from gateway.extensions.kubeadm.documents import document

_NAMESPACE = "kube-system"
_NAME = "cluster"
# By how a ConfigMap's name starts.
_KEYS = {
    "kubeadm-config": ("ClusterConfiguration", "ClusterStatus"),
    "kubelet-config": ("kubelet",),
    "kube-proxy": ("config.conf",),
    "kubeproxy-config": ("config.conf",),
}
_WITH_EXTRA_ARGS = (("apiServer",), ("controllerManager",), ("scheduler",), ("etcd", "local"))
_ENDPOINT = "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint"
_CRI_SOCKET = "kubeadm.alpha.kubernetes.io/cri-socket"
_VERSION = r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})"
# From this version on, the kubelet's ConfigMap has none in its name.
_UNVERSIONED_KUBELET = (1, 24)

_Read = Iterator[tuple[str, Any]]
_Version = tuple[int, ...] | None


def _read_config_map(config_map: Object) -> _Read:
    name = config_map["metadata"]["name"]
    documents = {key: document(config_map, key) for key in _KEYS[next(filter(name.startswith, _KEYS))]}
    if type(configuration := documents.get("ClusterConfiguration")) is dict:
        for component in (mapping(dig(configuration, *path)) for path in _WITH_EXTRA_ARGS):
            if type(given := component.get("extraArgs")) is dict:
                component["extraArgs"] = [{"name": key, "value": given[key]} for key in sorted(given)]
    yield _NAME, (name, documents)


def _read_pod(pod: Object) -> _Read:
    node, endpoint = dig(pod, "spec", "nodeName"), dig(pod, "metadata", "annotations", _ENDPOINT)
    if node and endpoint:
        yield _NAME, (node, endpoint)


def _read_node(node: Object) -> _Read:
    conditions = entries(dig(node, "status", "conditions"))
    version = text(dig(node, "status", "nodeInfo", "kubeletVersion"))
    shown = {
        "name": node["metadata"]["name"],
        "ready": any(each["type"] == "Ready" and each["status"] == "True" for each in conditions),
        "kubeletVersion": version or None,
        "criSocket": dig(node, "metadata", "annotations", _CRI_SOCKET),
    }
    yield _NAME, (shown, _version(version))


def _version(spelled: Any) -> _Version:
    found = re.search(_VERSION, text(spelled))
    return tuple(map(int, found.groups())) if found else None


class _Parts:
    """Each gives None, and a warning, for what cannot be read."""

    def __init__(self, group: Group) -> None:
        self.warnings: list[str] = []
        self._group = group
        self._config_maps: dict[str, dict[str, Object | str]] = dict(group.found["configmap"])

    def document(self, key: str, *names: str) -> Object | None:
        """From the first of the ConfigMaps that exists."""
        found = next((self._config_maps[name][key] for name in names if name in self._config_maps), None)
        if isinstance(found, dict):
            return found
        hidden = ", or you may not list it" if "configmap" in self._group.hidden else ""
        self.warnings.append(found or f"ConfigMap {_NAMESPACE}/{names[0]} does not exist{hidden}")
        return None

    def kubelet(self, version: _Version) -> Object | None:
        names = ["kubelet-config"]
        if version and version < _UNVERSIONED_KUBELET:
            names.insert(0, "kubelet-config-{}.{}".format(*version))
        return self.document("kubelet", *names)

    def endpoints(self) -> dict[str, str] | None:
        status = self._config_maps.get("kubeadm-config", {}).get("ClusterStatus")
        endpoints = dict(self._group.found["pod"])
        for node, entry in mapping(dig(status, "apiEndpoints")).items():
            host, port = text(dig(entry, "advertiseAddress")), dig(entry, "bindPort")
            if host and type(port) is int:
                endpoints.setdefault(node, f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
            else:
                self.warnings.append(f"ClusterStatus has no advertiseAddress and bindPort for {node}")
        if isinstance(status, str) and not status.endswith("is missing"):
            self.warnings.append(status)
        if "pod" in self._group.hidden:
            self.warnings.append(f"endpoints may be missing: you may not list Pods in {_NAMESPACE}")
            return endpoints or None
        return endpoints

    def nodes(self, version: _Version) -> list[Object] | None:
        nodes = [
            shown | {"lagging": kubelet < version if kubelet and version else None}
            for shown, kubelet in self._group.found["node"]
        ]
        if "node" in self._group.hidden:
            self.warnings.append("nodes are missing: you may not list Nodes")
            return nodes or None
        return nodes


def _config(group: Group) -> Iterator[Object]:
    parts = _Parts(group)
    configuration = parts.document("ClusterConfiguration", "kubeadm-config")
    spelled = text(dig(configuration, "kubernetesVersion"))
    version = _version(spelled)
    if configuration is not None and not version:
        parts.warnings.append("the kubernetesVersion of ClusterConfiguration is not major.minor.patch")
    yield {
        "metadata": {"name": _NAME},
        "kubernetesVersion": spelled or None,
        "clusterConfiguration": configuration,
        "kubelet": parts.kubelet(version),
        "kubeProxy": parts.document("config.conf", "kube-proxy", "kubeproxy-config"),
        "endpoints": parts.endpoints(),
        "nodes": parts.nodes(version),
        "warnings": parts.warnings,
    }


CONFIG = ComputedType(
    "kubeadm.config",
    inputs=[
        Input("configmap", _read_config_map, _NAMESPACE, prefixes=tuple(_KEYS), optional=True),
        Input("pod", _read_pod, _NAMESPACE, labels={"component": "kube-apiserver"}, optional=True),
        Input("node", _read_node, optional=True),
    ],
    compute=_config,
)
