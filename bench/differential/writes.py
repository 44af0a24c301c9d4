"""Generates writes of one object, well and badly formed."""

import json
from dataclasses import replace
from random import Random

import yaml

from bench.differential.exchange import CURRENT_VERSION, EDITOR, Case
from bench.differential.world import GROUP, SCRATCH, helm_release, workload
from bench.rig import objects
from bench.rig.objects import Object, named

_NAME = "subject"
_JSON = {"Content-Type": "application/json"}
_APPLY = "/v1/management.cattle.io.clusters/local"
_SUBJECTS: tuple[tuple[str, Object], ...] = (
    ("configmap", objects.config_map(SCRATCH, _NAME)),
    ("configmap", objects.config_map(SCRATCH, _NAME)),
    ("secret", named("v1", "Secret", _NAME, SCRATCH) | {"type": "example.com/key", "data": {"a": "Yg=="}}),
    ("secret", helm_release(SCRATCH, _NAME)),
    ("pod", objects.pod(SCRATCH, _NAME)),
    ("apps.deployment", workload("Deployment", SCRATCH, _NAME)),
    (f"{GROUP}.widget", named(f"{GROUP}/v1", "Widget", _NAME, SCRATCH) | {"spec": {"size": 1}}),
    (f"{GROUP}.gadget", named(f"{GROUP}/v1", "Gadget", _NAME) | {"spec": {"size": 1}}),
)
_LABELLED = {"metadata": {"labels": {"edited": "yes"}}}
_PATCHES: tuple[tuple[str, object], ...] = (
    ("", _LABELLED),
    ("application/strategic-merge-patch+json", _LABELLED),
    ("application/merge-patch+json", _LABELLED),
    ("application/json", _LABELLED),
    ("application/json-patch+json", [{"op": "add", "path": "/metadata/annotations", "value": {"a": "b"}}]),
    ("application/json-patch+json", [{"op": "remove", "path": "/nothing"}]),
)


def _with(obj: Object, **metadata: object) -> Object:
    """None removes a key."""
    return obj | {"metadata": {k: v for k, v in (obj["metadata"] | metadata).items() if v is not None}}


class Writes:
    def __init__(self, rng: Random) -> None:
        self._rng = rng

    def draw(self) -> Case:
        rng = self._rng
        type, subject = rng.choice(_SUBJECTS)
        user = rng.choice(("root",) * 6 + ("tenant", "tenant", "owner", "clerk", "picker", "auditor"))
        inside = f"/{SCRATCH}" if "namespace" in subject["metadata"] else ""
        case = Case(
            user, f"/v1/{type}{inside}/{_NAME}", headers=_JSON, subject=subject, existing=rng.random() < 0.9
        )
        make = rng.choices(
            (self._create, self._update, self._patch, self._delete, self._odd), (5, 6, 4, 3, 3)
        )[0]
        case = make(type, subject, case)
        if case.param("action") is None and rng.random() < 0.2:
            option = rng.choice((("dryRun", "All"), ("fieldManager", EDITOR), ("fieldValidation", "Ignore")))
            case = replace(case, params=[*case.params, option])
        return case

    def _carrying(self, case: Case, obj: Object) -> Case:
        if self._rng.random() < 0.2:
            body = yaml.safe_dump(obj, width=999).replace(CURRENT_VERSION, f'"{CURRENT_VERSION}"')
            return replace(case, headers={"Content-Type": "application/yaml"}, body=body)
        return replace(case, body=json.dumps(obj))

    def _create(self, type: str, obj: Object, case: Case) -> Case:
        rng = self._rng
        path = rng.choice((f"/v1/{type}", case.path.rpartition("/")[0]))
        obj = rng.choice(
            (
                *[obj] * 3,
                {key: value for key, value in obj.items() if key not in ("apiVersion", "kind")},
                {"type": type} | obj,
                _with(obj, name=None),
                _with(obj, namespace=None),
                _with(obj, name="Not Valid"),
            )
        )
        return self._carrying(replace(case, method="POST", path=path, existing=rng.random() < 0.15), obj)

    def _update(self, type: str, obj: Object, case: Case) -> Case:
        """The body is the object as Kubernetes sends it, or as /v1 does."""
        rng = self._rng
        labels = obj["metadata"].get("labels", {}) | {"edited": "yes"}
        obj = _with(obj, labels=labels, resourceVersion=CURRENT_VERSION)
        if rng.random() < 0.7:
            obj = _with(obj, fields=["x"], state={"name": "active"}, relationships=[])
            obj |= {"_type": obj["type"]} if "type" in obj else {}
            obj |= {"id": case.path.split("/", 3)[3], "type": type, "links": {"self": case.path}}
            obj |= {"data": {}} if labels.get("owner") == "helm" else {}
        mistake = rng.choice(("",) * 7 + ("no version", "stale version", "other name"))
        changes: dict[str, Object] = {
            "no version": {"resourceVersion": None},
            "stale version": {"resourceVersion": "1"},
        }
        path = case.path + "-2" * (mistake == "other name")
        return self._carrying(
            replace(case, method="PUT", path=path, mistake=mistake), _with(obj, **changes.get(mistake, {}))
        )

    def _patch(self, type: str, obj: Object, case: Case) -> Case:
        media_type, patch = self._rng.choice(_PATCHES)
        headers = {"Content-Type": media_type} if media_type else {}
        return replace(case, method="PATCH", headers=headers, body=json.dumps(patch))

    def _delete(self, type: str, obj: Object, case: Case) -> Case:
        rng = self._rng
        params = rng.choice(([], [], [("propagationPolicy", "Foreground")], [("gracePeriodSeconds", "0")]))
        held = _with(obj, finalizers=["example.com/hold"]) if rng.random() < 0.3 else obj
        return replace(case, method="DELETE", params=params, subject=held)

    def _odd(self, type: str, obj: Object, case: Case) -> Case:
        rng = self._rng
        collection = f"/v1/{type}"
        review = {"spec": {"resourceAttributes": {"verb": "list", "resource": "pods"}}}
        manifest = {"yaml": yaml.safe_dump(objects.config_map("", _NAME)), "defaultNamespace": SCRATCH}
        applying = replace(
            case,
            method="POST",
            path=_APPLY,
            params=[("action", "apply")],
            subject=_SUBJECTS[0][1],
            existing=False,
        )
        broken = rng.choice(("{", "[]", '{"metadata": 1}', "7"))
        return rng.choice(
            (
                replace(case, params=[("_method", "DELETE")]),
                replace(case, method="POST", params=[("_method", "DELETE")]),
                replace(case, method="POST", params=[("action", "nothing")]),
                replace(case, method=rng.choice(("HEAD", "OPTIONS", "POST"))),
                replace(case, method=rng.choice(("PUT", "PATCH", "DELETE")), path=collection),
                replace(case, method="PUT", body=broken, mistake="body"),
                replace(case, method="POST", path=collection, body=broken, mistake="body"),
                Case(
                    case.user,
                    "/v1/authorization.k8s.io.selfsubjectaccessreviews",
                    (),
                    "POST",
                    _JSON,
                    json.dumps(review),
                ),
                replace(applying, user="root", body=json.dumps(manifest)),
                replace(applying, user="root", body=json.dumps({"yaml": "kind: ["}), mistake="body"),
            )
        )
