"""The other objects that an object names: one half of metadata.relationships.

The cache adds the other half, by showing each named reference reversed on its target.
"""

from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Struct

from gateway.shapes import Object, dig, entries, group_of, mapping, text, type_id


class Reference(Struct, frozen=True, gc=False, cache_hash=True):
    rel: str
    inbound: bool
    """Rendered as fromId and fromType, not toId and toType."""
    type: str
    namespace: str
    """Where the target is, if its type is namespaced."""
    name: str
    """Empty for a selector, and for the ServiceAccount of a pod template that names none."""
    selector: str


class _PodSource(NamedTuple):
    """How a kind leads to pods."""

    pod_spec: tuple[str, ...] = ()
    selector_rel: str = ""
    plain_selector: bool = False
    """spec.selector is a map of labels, not a LabelSelector."""


_TEMPLATE = ("spec", "template", "spec")
_WORKLOAD = _PodSource(_TEMPLATE, "creates")
_POD_SOURCES = {
    ("", "Pod"): _PodSource(("spec",)),
    ("", "ReplicationController"): _PodSource(_TEMPLATE, "creates", plain_selector=True),
    ("", "Service"): _PodSource((), "selects", plain_selector=True),
    ("apps", "DaemonSet"): _WORKLOAD,
    ("apps", "Deployment"): _WORKLOAD,
    ("apps", "ReplicaSet"): _WORKLOAD,
    ("apps", "StatefulSet"): _WORKLOAD,
    ("batch", "CronJob"): _PodSource(("spec", "jobTemplate", *_TEMPLATE)),
    ("batch", "Job"): _WORKLOAD,
}
_OPERATORS = {
    "In": "{key} in ({values})",
    "NotIn": "{key} notin ({values})",
    "Exists": "{key}",
    "DoesNotExist": "!{key}",
}
_APPLIER_GVK = "objectset.rio.cattle.io/owner-gvk"
_APPLIER_NAME = "objectset.rio.cattle.io/owner-name"
_APPLIER_NAMESPACE = "objectset.rio.cattle.io/owner-namespace"

# A type id and a name that may be missing or of any JSON type.
_Target = tuple[str, Any]


def references(group: str, kind: str, obj: Object) -> tuple[Reference, ...]:
    """The selector, then what the object uses, then its owners; each once."""
    metadata = mapping(obj.get("metadata"))
    namespace = text(metadata.get("namespace"))
    found: list[Reference] = []
    if source := _POD_SOURCES.get((group, kind)):
        if source.selector_rel and type(selector := dig(obj, "spec", "selector")) is dict:
            formatted = _format_selector({"matchLabels": selector} if source.plain_selector else selector)
            found.append(Reference(source.selector_rel, False, "pod", namespace, "", formatted))
        if source.pod_spec and type(spec := dig(obj, *source.pod_spec)) is dict:
            for type_, name in _used_by(spec):
                if type(name) is str and (name or type_ == "serviceaccount"):
                    found.append(_use(type_, namespace, name))

    if owners := metadata.get("ownerReferences"):
        for owner in entries(owners):
            owner_kind, name = text(owner.get("kind")), text(owner.get("name"))
            if owner_kind and name:
                found.append(_parent("owner", text(owner.get("apiVersion")), owner_kind, namespace, name))
    elif _APPLIER_GVK in (annotations := mapping(metadata.get("annotations"))):
        api_version, _, owner_kind = text(annotations[_APPLIER_GVK]).partition(", Kind=")
        if api_version and owner_kind and (name := text(annotations.get(_APPLIER_NAME))):
            namespace = text(annotations.get(_APPLIER_NAMESPACE)) or namespace
            found.append(_parent("applies", api_version, owner_kind, namespace, name))
    return tuple(dict.fromkeys(found))


# The pods of one workload name the same objects, so they can share the tuples.
@lru_cache(maxsize=4096)
def _use(type_: str, namespace: str, name: str) -> Reference:
    return Reference("uses", False, type_, namespace, name, "")


@lru_cache(maxsize=4096)
def _parent(rel: str, api_version: str, kind: str, namespace: str, name: str) -> Reference:
    return Reference(rel, True, type_id(group_of(api_version), kind), namespace, name, "")


def _used_by(spec: Object) -> list[_Target]:
    """In Steve's order, followed by what Steve does not look for."""
    config_maps: list[_Target] = []
    secrets: list[_Target] = []
    later: list[_Target] = [("serviceaccount", text(spec.get("serviceAccountName")))]
    for volume in entries(spec.get("volumes")):
        if "configMap" in volume:
            config_maps.append(("configmap", dig(volume, "configMap", "name")))
        elif "secret" in volume:
            secrets.append(("secret", dig(volume, "secret", "secretName")))
        elif "projected" in volume:
            for source in entries(dig(volume, "projected", "sources")):
                if "secret" in source:
                    later.append(("secret", dig(source, "secret", "name")))
                if "configMap" in source:
                    later.append(("configmap", dig(source, "configMap", "name")))
    _add_environment(spec.get("containers"), config_maps, secrets)
    for key in ("initContainers", "ephemeralContainers"):
        if key in spec:
            _add_environment(spec[key], later, later)
    if "imagePullSecrets" in spec:
        later += [("secret", secret.get("name")) for secret in entries(spec["imagePullSecrets"])]
    return config_maps + secrets + later


def _add_environment(containers: Any, config_maps: list[_Target], secrets: list[_Target]) -> None:
    for container in entries(containers):
        if "envFrom" in container:
            for source in entries(container["envFrom"]):
                if "configMapRef" in source:
                    config_maps.append(("configmap", dig(source, "configMapRef", "name")))
                if "secretRef" in source:
                    secrets.append(("secret", dig(source, "secretRef", "name")))
        for variable in entries(container.get("env")):
            if "valueFrom" in variable:
                source = mapping(variable["valueFrom"])
                if "configMapKeyRef" in source:
                    config_maps.append(("configmap", dig(source, "configMapKeyRef", "name")))
                if "secretKeyRef" in source:
                    secrets.append(("secret", dig(source, "secretKeyRef", "name")))


def _format_selector(selector: Object) -> str:
    """A LabelSelector as Kubernetes prints one: terms ordered by key, values sorted."""
    terms = [(key, f"{key}={text(value)}") for key, value in mapping(selector.get("matchLabels")).items()]
    for expression in entries(selector.get("matchExpressions")):
        form = _OPERATORS.get(text(expression.get("operator")))
        if form is None:
            return ""
        key, values = text(expression.get("key")), expression.get("values")
        listed = sorted(map(text, values)) if type(values) is list else []
        terms.append((key, form.format(key=key, values=",".join(listed))))
    return ",".join(term for _, term in sorted(terms, key=lambda pair: pair[0]))
