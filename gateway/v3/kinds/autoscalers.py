"""Horizontal pod autoscalers, whose five kinds of metric /v3 shows as one."""

from gateway.shapes import Object, dig, entries, mapping
from gateway.v3.declarations import Codec, Where
from gateway.v3.mapped import Mapped
from gateway.v3.mapper import read

# These have a `name`; the others have a `metric` with a name and a selector.
_RESOURCES = ("Resource", "ContainerResource")


def _key(kind: str) -> str:
    return kind[:1].lower() + kind[1:]


def _flatten(metric: Object, where: Where) -> Object:
    kind = metric.get("type", "")
    details = mapping(metric.get(_key(kind)))
    return (
        {key: value for key, value in details.items() if key != "metric"}
        | mapping(details.get("metric"))
        | {"type": kind}
    )


def _nest(flat: Object, stored: Object, where: Where) -> Object:
    kind = flat.pop("type")
    if kind not in _RESOURCES:
        flat["metric"] = {key: flat.pop(key) for key in ("name", "selector") if key in flat}
    return {"type": kind, _key(kind): flat}


def _identity(metric: Object) -> tuple[object, ...]:
    return (
        metric.get("type"),
        metric.get("name"),
        metric.get("container"),
        dig(metric, "describedObject", "name"),
    )


class Autoscalers(Mapped):
    def extend(self, obj: Object, fields: Object, where: Where) -> None:
        metric = self.shape.fields["metrics"].type.element
        assert metric and metric.shape
        reports = [read(metric.shape, each, where) for each in entries(dig(obj, "status", "currentMetrics"))]
        current = {_identity(report): report.get("current") for report in reports}
        for each in fields.get("metrics", ()):
            if value := current.get(_identity(each)):
                each["current"] = value


CODECS = {"metric": Codec(_flatten, _nest)}
