"""Recognises the differences that docs/differences.md lists, by the same names.

A rule looks at one differing value. Where it can, it checks Drover's side against the API server, so that it
excuses only the right answer. Differences in which rows a list holds are recognised by model.py.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any
from urllib.parse import quote, unquote

from bench.differential.exchange import EDITOR, Answer, Case, Side
from bench.differential.model import Field, lookup, moment, seconds
from bench.differential.world import INSIDE, USERS
from bench.rig.kube import Kube
from bench.rig.objects import Object, named
from gateway.cache.shape import UNSHOWN_SECRET

Path = tuple[str | int, ...]
ABSENT: Any = "<absent>"


class Cluster:
    """What rules check an answer against."""

    def __init__(self, kube: Kube, side: Side) -> None:
        self._kube = kube
        self._side = side
        self.schemas = {row["id"]: row for row in side.ask(Case("root", "/v1/schemas")).body["data"]}
        self.may = cache(self._may)
        self.stored = cache(self._stored)
        self.listed = cache(self._listed)

    def _stored(self, type: str, id: str) -> Object:
        attributes, (namespace, _, name) = self.schemas[type]["attributes"], id.rpartition("/")
        version = f"{attributes['group']}/{attributes['version']}".lstrip("/")
        obj = named(version, attributes["kind"], quote(name), namespace)
        return self._kube.get(obj) if self._kube.exists(obj) else {}

    def _listed(self, user: str, type: str) -> list[Object]:
        """Drover's list, which other requests compare with Steve's."""
        answer = self._side.ask(Case(user, f"/v1/{type}"))
        return list(answer.body["data"]) if answer.status == 200 else []

    def _may(self, user: str, verb: str, type: str, id: str = "", subresource: str = "") -> bool:
        attributes = self.schemas[type]["attributes"]
        namespace, _, name = id.rpartition("/")
        asked = {
            "verb": verb,
            "group": attributes["group"],
            "resource": attributes["resource"],
            "subresource": subresource,
            "namespace": name if type == "namespace" and verb != "list" else namespace,
            "name": name,
        }
        spec = {"user": user, "groups": [*USERS[user], "system:authenticated"], "resourceAttributes": asked}
        review = self._kube.create(
            named("authorization.k8s.io/v1", "SubjectAccessReview", "") | {"spec": spec}
        )
        return bool(review["status"]["allowed"])

    def reads(self, user: str, type: str, id: str) -> bool:
        return self.may(user, "list", type, id) or self.may(user, "get", type, id)


@dataclass(frozen=True)
class Difference:
    case: Case
    cluster: Cluster
    # In each pair, Steve's comes first.
    answers: tuple[Answer, Answer]
    rows: tuple[Object, Object]
    path: Path
    steve: Any
    drover: Any

    def at(self, *start: str) -> bool:
        return self.path[: len(start)] == start

    @property
    def row(self) -> Object:
        return self.rows[1] or self.rows[0]

    @property
    def stored(self) -> Object:
        """The row's object as Kubernetes has it, whatever the request left out."""
        return self.answers[1].stored or self.cluster.stored(self.row["type"], self.row["id"])

    @property
    def statuses(self) -> tuple[int, int] | None:
        return (self.steve[0], self.drover[0]) if self.at("status") and not self.row else None

    @property
    def related(self) -> tuple[str, str] | None:
        """The type and id of the other object, if this is in a relationship."""
        if not self.at("metadata", "relationships") or len(self.path) < 3:
            return None
        entry = json.loads(str(self.path[2]))
        return entry.get("toType") or entry["fromType"], entry.get("toId") or entry.get("fromId", "")


Rule = Callable[[Difference], object]
RULES: dict[str, Rule] = {}


def _rule(name: str) -> Callable[[Rule], Rule]:
    return lambda rule: RULES.setdefault(name, rule)


@_rule("one-key-each")
def _(d: Difference) -> object:
    polled = d.path == ("_id",) and (d.steve, d.drover) == (d.row["id"], ABSENT)
    return polled or (d.at("repeated keys") and d.drover == [])


@_rule("list-revision")
def _(d: Difference) -> object:
    if not d.at("envelope", "revision") or d.drover is ABSENT:
        return False
    versions = (lookup(row, "metadata.resourceVersion") or 0 for row in d.answers[1].body["data"])
    return all(int(version) <= int(d.drover) for version in versions)


@_rule("real-ages")
def _(d: Difference) -> object:
    """Drover's cell is the time since the object's own timestamp, and Steve's is some other duration."""
    if d.case.subject or not d.at("metadata", "fields") or len(d.path) != 3:
        return False
    column = d.cluster.schemas[d.row["type"]]["attributes"]["columns"][d.path[2]]["name"]
    since, ended_at = moment(d.stored, column), lookup(d.stored, "status.completionTime")
    one, two = (re.fullmatch(r"(\d+ \()?(\w+)( ago\))?", str(cell)) for cell in (d.steve, d.drover))
    if not (since and one and two and one[1] == two[1] and seconds(one[2]) is not None):
        return False
    shown, unit = seconds(two[2]) or 0, _precision(seconds(two[2]) or 0)
    began, ended = d.answers[1].between
    if column == "Duration" and ended_at:
        began = ended = datetime.fromisoformat(ended_at).timestamp()
    return began - since - unit - 1 <= shown <= ended - since + 1


def _precision(age: int) -> int:
    hour, day = 3600, 86400
    steps = (600, 1), (8 * hour, 60), (8 * day, hour), (8 * 365 * day, day)
    return next((unit for below, unit in steps if age < below), 365 * day)


@_rule("subresource-links")
def _(d: Difference) -> object:
    if not d.at("links") or d.steve is not ABSENT or not re.match(rf"/apis?/.*/{d.path[1]}$", str(d.drover)):
        return False
    verbs = "get", "create", "update", "patch"
    return any(d.cluster.may(d.case.user, verb, d.row["type"], d.row["id"], d.path[1]) for verb in verbs)


@_rule("own-credentials")
def _(d: Difference) -> object:
    return d.at("data") and d.drover is ABSENT and d.stored.get("type") == UNSHOWN_SECRET


@_rule("escaped-names")
def _(d: Difference) -> object:
    name = d.row.get("id", "").rpartition("/")[2]
    escaped = (d.at("links") or d.at("resourcePermissions")) and quote(name, safe=":") in str(d.drover)
    return escaped and unquote(d.drover) in (d.steve, unquote(d.steve))


@_rule("root-schemas-link")
def _(d: Difference) -> object:
    return (d.row.get("type"), d.path, d.drover) == ("apiRoot", ("links", "schemas"), "/v1/schemas")


@_rule("own-types")
def _(d: Difference) -> object:
    def own(name: object) -> object:
        return re.fullmatch(
            r"(management|provisioning|ext)\.cattle\.io(\.\w+)?|syncstatus(es)?|search", str(name)
        )

    match d.row.get("type"):
        case "schema" if d.row["id"] == "subscribe":
            return d.at("resourceFields") and d.steve is ABSENT
        case "schema" | "apigroup":
            # These three describe parts of Steve's stand-in for a management cluster.
            return own(d.row["id"]) or (d.row["id"] in ("spec", "status", "info") and d.drover is ABSENT)
        case "count" | "apiRoot":
            return len(d.path) > 1 and own(d.path[1])
    return False


@_rule("counts-match-lists")
def _(d: Difference) -> object:
    if d.row.get("type") != "count" or len(d.path) < 3:
        return False
    rows = d.cluster.listed(d.case.user, str(d.path[1]))
    namespaces = {row["metadata"].get("namespace") for row in rows} - {None}
    apart = {
        name: _tally([row for row in rows if row["metadata"]["namespace"] == name]) for name in namespaces
    }
    return d.row["counts"][d.path[1]] == {"summary": _tally(rows)} | ({"namespaces": apart} if apart else {})


def _tally(rows: list[Object]) -> Object:
    def present(**numbers: Any) -> Object:
        return {name.replace("_", "-"): number for name, number in numbers.items() if number}

    flags = [
        (lookup(row, "metadata.state.error"), lookup(row, "metadata.state.transitioning")) for row in rows
    ]
    errors = sum(bool(error) for error, _ in flags)
    states = present(error=errors, in_progress=flags.count((False, True)))
    return present(
        count=len(rows), states=states, errors=errors, transitioning=sum(bool(t) for _, t in flags)
    )


@_rule("namespace-names")
def _(d: Difference) -> object:
    """A namespace is whole for whoever may read it, and a bare name for whoever has a right inside."""
    user = d.case.user
    if d.row.get("type") != "namespace" or not d.rows[1]:
        return (
            d.at("envelope", "count")
            and d.answers[1].body["resourceType"] == "namespace"
            and d.drover == len(d.answers[1].body["data"])
        )
    name, cut_down = d.row["id"], "uid" not in d.rows[0].get("metadata", {})
    if d.cluster.reads(user, "namespace", name):
        return cut_down and not (d.rows[0] and d.cluster.may(user, "get", "namespace", name))
    bare = {"name": name, "labels": {}, "annotations": {}}
    return (
        name in INSIDE.get(user, ()) and d.row["metadata"].items() <= bare.items() and not d.row.get("status")
    )


@_rule("same-access")
def _(d: Difference) -> object:
    """Drover grants what Kubernetes does, through a cluster-wide rule with names or a rule with `*`."""
    case = d.case
    if d.statuses in ((403, 200), (403, 404), (403, 403)) and case.method == "GET":
        return case.user == "owner" and re.match(r"/v1/namespaces?/", case.path, re.I)
    if d.row.get("id") == "namespace" and d.at("resourceMethods"):
        return case.user == "owner"
    if d.at("envelope", "count") and case.user == "picker":
        return d.steve is ABSENT and d.drover == len(d.answers[1].body["data"])
    named_grant = case.user == "picker" and d.at("row") and d.steve is ABSENT and "kind" in d.row
    return named_grant and d.cluster.may(case.user, "get", d.row["type"], d.row["id"])


@_rule("related-access")
def _(d: Difference) -> object:
    if not d.related or d.drover is not ABSENT:
        return False
    # A list right, or a `get` right that names the object, is what shows it in a list.
    return d.related[1] not in (row["id"] for row in d.cluster.listed(d.case.user, d.related[0]))


@_rule("more-relationships")
def _(d: Difference) -> object:
    if not d.related or len(d.path) != 3 or d.steve is not ABSENT or d.drover["rel"] != "uses":
        return False
    ends = (d.row["type"], d.row["id"]), d.related
    (user_type, user_id), (_, used_id) = ends if "toType" in d.drover else reversed(ends)
    pulled = lookup(d.cluster.stored(user_type, user_id), "spec.imagePullSecrets.name") or ()
    return user_type == "batch.cronjob" or used_id.rpartition("/")[2] in pulled


@_rule("error-flags")
def _(d: Difference) -> object:
    if d.at("metadata", "state") or d.at("status", "conditions"):
        obj = d.stored
    elif d.related and len(d.path) == 4:
        obj = d.cluster.stored(*d.related)
    elif d.at("metadata", "associatedData") and "state" in d.path:
        obj = d.cluster.stored("pod", f"{d.row['id'].partition('/')[0]}/{d.path[4]}")
    else:
        return False
    conditions = {each["type"]: each["status"] for each in lookup(obj, "status.conditions") or ()}
    if conditions.get("Updating") == "False":
        # Healthy, although Steve takes it for a failure.
        return d.path[-1] in ("name", "state", "error", "transitioning", "message") and d.drover != "updating"
    waiting = lookup(obj, "status.containerStatuses.0.state.waiting.reason")
    broken = waiting in ("CrashLoopBackOff", "ImagePullBackOff") or lookup(obj, "status.phase") in (
        "Failed",
        "Lost",
    )
    if not (broken or (obj.get("kind"), conditions.get("Ready")) == ("Node", "False")):
        return False
    if d.path[-1] == "message":
        return d.drover.startswith("" if d.steve is ABSENT else d.steve)
    return (d.path[-1], str(d.drover).lower()) in (
        ("error", "true"),
        ("transitioning", "false"),
        ("transitioning", ABSENT),
    )


@_rule("any-path")
def _(d: Difference) -> object:
    if d.statuses not in ((422, 200), (500, 200)) or not (question := d.case.question):
        return False
    # Steve can pick an element of an array, but not in a request that has a summary.
    picks = any(re.search(r"containers.*\d", field.path) for field in _fields(d.case))
    return (picks and question.summary) or (
        d.steve[0] == 422 and not all(field.indexed for field in _fields(d.case))
    )


def _fields(case: Case) -> list[Field]:
    if not (question := case.question):
        return []
    terms = [term for clause in question.filters for term in clause]
    return [*(term.field for term in terms), *(key.field for key in question.sort), *question.summary]


@_rule("answers-every-query")
def _(d: Difference) -> object:
    if d.statuses != (500, 200) or not (question := d.case.question):
        return False
    labels = {key.field for key in question.sort if key.field.kind == "label"}
    terms = [(term.field, term.op.lower()) for clause in question.filters for term in clause]
    awkward = {field for field, op in terms if op.startswith(("!", "not", "contains"))}
    type = d.answers[1].body["resourceType"]
    attributes, rows = d.cluster.schemas[type]["attributes"], d.cluster.listed("root", type)
    searched = (
        field.of(row) for field, op in terms if field.column and op.endswith("contains") for row in rows
    )
    by_namespace = (question.places and attributes["kind"] != "Namespace") or question.summary_by_namespace
    return (
        (question.summary and (labels or (question.places and question.outside_places)))
        or labels & awkward
        or any(re.fullmatch(r"-?[\d.]+", str(value)) for value in searched)
        or (by_namespace and not attributes["namespaced"])
    )


@_rule("client-mistakes")
def _(d: Difference) -> object:
    return d.case.mistake and d.statuses in ((500, 400), (500, 422), (400, 422))


@_rule("errors-say-why")
def _(d: Difference) -> object:
    if d.statuses == (404, 404):
        return d.answers[0].body is None and d.answers[1].headers["content-type"] == "text/html"
    return d.at("error", "message") and d.answers[1].status == 415


@_rule("no-method-override-on-get")
def _(d: Difference) -> object:
    overridden = d.case.method == "GET" and d.case.param("_method") == "DELETE"
    return overridden and d.statuses and d.drover[0] == 405 and bool(d.answers[1].stored) == d.case.existing


@_rule("put-options")
def _(d: Difference) -> object:
    if d.case.method != "PUT":
        return False
    if d.case.param("dryRun"):
        return d.at("stored") and "edited" not in (lookup(d.answers[1].stored, "metadata.labels") or ())
    return d.case.param("fieldManager") and d.path[-2:] in (
        ("managedFields", "server"),
        ("managedFields", EDITOR),
    )


@_rule("put-checks-url")
def _(d: Difference) -> object:
    return d.case.mistake == "other name" and d.statuses and d.drover == (400, "BadRequest")


@_rule("put-keeps-type")
def _(d: Difference) -> object:
    own = (d.case.subject or {}).get("type")
    dropped = d.case.method == "PUT" and own and "_type" not in d.case.body
    return dropped and d.statuses and d.steve == (422, "Invalid") and d.drover[0] == 200


@_rule("put-keeps-release")
def _(d: Difference) -> object:
    release = lookup(d.case.subject, "data.release")
    kept = d.case.method == "PUT" and release and lookup(d.answers[1].stored, "data.release") == release
    return kept and d.steve is ABSENT and d.path[-1] in ("data", "f:data")


@_rule("patch-needs-patch")
def _(d: Difference) -> object:
    if d.case.method != "PATCH" or not d.statuses or d.steve != (403, "PermissionDenied"):
        return False
    type, _, id = d.case.path.removeprefix("/v1/").partition("/")
    return d.cluster.may(d.case.user, "patch", type, id) and not d.cluster.may(
        d.case.user, "update", type, id
    )


@_rule("reviews-have-no-name")
def _(d: Difference) -> object:
    return d.case.path.endswith("selfsubjectaccessreviews") and d.statuses == (422, 201)


@_rule("server-side-apply")
def _(d: Difference) -> object:
    marks = ("labels",), ("annotations",), ("managedFields",)
    at_marks = any(d.at(*start, "metadata", *mark) for start in ((), ("stored",)) for mark in marks)
    return d.case.param("action") == "apply" and at_marks and "objectset" not in str(d.answers[1].stored)
