"""Workload ids, and the pods that one stands for."""

from typing import NamedTuple

from gateway.errors import ApiError
from gateway.shapes import Object, dig, entries, group_of, mapping, text, type_id
from gateway.v3.context import Context
from gateway.v3.declarations import Codec, Where
from gateway.v3.validation import invalid


class Kind(NamedTuple):
    api_version: str
    kind: str

    @property
    def source(self) -> str:
        return type_id(group_of(self.api_version), self.kind)

    @property
    def id(self) -> str:
        """Of its /v3 type."""
        return self.kind[0].lower() + self.kind[1:]


# By the prefix of their ids, in the order of those.
KINDS = {
    kind.lower(): Kind(api_version, kind)
    for api_version, kind in (
        ("batch/v1", "CronJob"),
        ("apps/v1", "DaemonSet"),
        ("apps/v1", "Deployment"),
        ("batch/v1", "Job"),
        ("apps/v1", "ReplicaSet"),
        ("v1", "ReplicationController"),
        ("apps/v1", "StatefulSet"),
    )
}


def template_path(workload: Object) -> tuple[str, ...]:
    return (
        ("spec", "jobTemplate", "spec", "template") if workload["kind"] == "CronJob" else ("spec", "template")
    )


def pod_labels(workload: Object) -> dict[str, str]:
    return mapping(dig(workload, *template_path(workload), "metadata", "labels"))


def pod_selector(workload: Object) -> dict[str, str]:
    """In the only form that a Service takes."""
    selector = mapping(dig(workload, "spec", "selector"))
    if workload["kind"] == "ReplicationController":
        return selector
    exact = not selector.get("matchExpressions") and mapping(selector.get("matchLabels"))
    return exact or pod_labels(workload)


def owning_workload(obj: Object) -> str | None:
    for owner in entries(dig(obj, "metadata", "ownerReferences")):
        kind = KINDS.get(prefix := text(owner.get("kind")).lower())
        if kind and group_of(kind.api_version) == group_of(owner.get("apiVersion")):
            return f"{prefix}:{obj['metadata']['namespace']}:{owner['name']}"
    return None


def parse_workload(id: str, namespace: str, field: str) -> tuple[Kind, str]:
    prefix, _, rest = id.partition(":")
    inside, _, name = rest.partition(":")
    if prefix not in KINDS or inside != namespace or not name:
        raise invalid("InvalidReference", field, f"must name a workload as <kind>:{namespace}:<name>")
    return KINDS[prefix], name


async def selector_of(context: Context, ids: list[str], namespace: str, field: str) -> dict[str, str]:
    """The selector of a Service for some workloads."""
    if len(ids) != 1:
        raise invalid(
            "MaxLengthExceeded", field, "takes one workload; for more, give a Service a label that they share"
        )
    kind, name = parse_workload(ids[0], namespace, field)
    viewer = await context.enter()
    try:
        workload = (await viewer.types.all()[kind.source].objects(viewer).get(namespace, name)).json()
    except ApiError as error:
        if error.status != 404:
            raise
        raise invalid("InvalidReference", field, f"names {ids[0]}, which does not exist") from error
    if not (selector := pod_selector(workload)):
        raise invalid("InvalidReference", field, f"names {ids[0]}, whose pods have no labels")
    return selector


def _set_target(id: str, stored: Object | None, where: Where) -> Object:
    kind, name = parse_workload(id or "", where.namespace, "workloadId")
    return {"apiVersion": kind.api_version, "kind": kind.kind, "name": name}


CODECS = {
    "workload": Codec(
        lambda target, where: f"{target['kind'].lower()}:{where.namespace}:{target['name']}", _set_target
    )
}
