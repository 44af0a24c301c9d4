"""Generates GET requests: lists with every parameter, single objects, the other types, and mistakes."""

import re
from dataclasses import dataclass, replace
from random import Random
from urllib.parse import quote

from bench.differential.exchange import Case, Side
from bench.differential.model import Field, Question, Sort, Term, lookup, spelled
from bench.differential.world import GROUP, LABELS, NAMESPACES, USERS
from bench.rig.objects import Object

Params = list[tuple[str, str]]

_IMAGES = "spec.template.spec.containers.image"
# For each type, the paths that Steve can query besides the common ones. It cannot query one that starts with "+".
_PATHS = {
    "pod": "spec.nodeName status.podIP spec.containers.image spec.containers.image[0] spec.containers.1.image "
    "metadata.state.error metadata.state.transitioning +status.phase +spec.containers.0.resources.limits.memory",
    "node": "spec.taints.key status.addresses.type status.nodeInfo.kubeletVersion +status.addresses.0.address",
    "namespace": "",
    "configmap": "+data.log-level",
    "secret": "_type",
    "service": "spec.type spec.clusterIP",
    "serviceaccount": "",
    "event": "_type reason message involvedObject.kind involvedObject.uid +involvedObject.name",
    "events.k8s.io.event": "",
    "persistentvolume": "spec.persistentVolumeReclaimPolicy +spec.capacity.storage",
    "persistentvolumeclaim": "spec.volumeName",
    "apps.deployment": f"{_IMAGES} +spec.replicas",
    "apps.replicaset": _IMAGES,
    "apps.statefulset": _IMAGES,
    "apps.daemonset": _IMAGES,
    "batch.job": f"{_IMAGES} metadata.state.error",
    "batch.cronjob": "status.lastScheduleTime",
    "autoscaling.horizontalpodautoscaler": "spec.scaleTargetRef.name",
    "networking.k8s.io.ingress": "",
    "rbac.authorization.k8s.io.role": "",
    f"{GROUP}.widget": "+spec.colour +spec.size",
    f"{GROUP}.gadget": "+status.phase",
}
_FAVOURED = ("pod", f"{GROUP}.widget") * 4 + ("configmap", "namespace", "event", "apps.deployment", "node")
_AGES = ("Age", "Last Seen", "First Seen", "Last Schedule")
_COUNTED = {("secret", "Data"), ("configmap", "Data"), ("serviceaccount", "Secrets")}
_SHAPING = (
    [("exclude", "metadata.managedFields")],
    [("exclude", "metadata.managedFields")],
    [("exclude", "metadata.managedFields?page=1")],
    [("exclude", "spec"), ("exclude", "metadata.labels.tier"), ("exclude", "no.such.path")],
    [("exclude", "metadata.state"), ("exclude", "metadata.relationships"), ("exclude", "metadata.fields")],
    [("include", "kind"), ("include", "metadata"), ("exclude", "metadata.uid")],
    [("excludeValues", "data"), ("excludeValues", "metadata.labels")],
    [("includeHelmData", "true")],
    [("includeAssociatedData", "true")],
    [("includeAssociatedData", "true")],
    [("checkPermissions", "pod,apps.deployments,node,nothing")],
)
_FORMATS: tuple[tuple[Params, dict[str, str]], ...] = (
    ([("_format", "yaml")], {}),
    ([("_format", "jsonl")], {}),
    ([("_format", "html")], {}),
    ([("_format", "xml")], {}),
    ([], {"Accept": "application/yaml"}),
    ([], {"Accept": "application/jsonl"}),
    ([], {"Accept-Encoding": "identity"}),
    ([], {"User-Agent": "Mozilla/5.0"}),
    ([], {"User-Agent": "Mozilla/5.0", "Accept": "application/json"}),
)
_ODD_PARAMETERS = (
    "pagesize=0 pagesize=-1 pagesize=x pagesize=3&page=0 pagesize=3&page=-1 pagesize=3&page=x page=2 limit=-1 "
    "sort= filter= revision=1 revision=0 revision=-1 revision=x revision=99999999 projectsornamespaces= "
    "sort=metadata.name&sort=-id link=nothing action=nothing summary=metadata.name&summaryonly=false"
)
_BAD_FILTERS = (
    *("metadata.name", "metadata.name=", "=a", "metadata.name=a b", 'metadata.name="a', "metadata.name in a"),
    *("metadata.name in (a", "metadata.name>x", "metadata.name=a,", "!metadata.name", "metadata.name<>a"),
)
_BAD_PARAMETERS = "summaryonly=true summary=id&summary=id summary=id&summaryonly=x summary="


@dataclass(frozen=True)
class Kind:
    id: str
    plural: str
    namespaced: bool
    fields: list[Field]
    rows: list[Object]


def survey(side: Side) -> dict[str, Kind]:
    """What the cluster holds, as its admin sees it."""
    kinds = {}
    for id, paths in _PATHS.items():
        schema = side.ask(Case("root", f"/v1/schemas/{id}")).body
        attributes = schema["attributes"]
        names = ["id", "metadata.name", *["metadata.namespace"] * attributes["namespaced"]]
        fields = [Field(path, "name") for path in names]
        fields += [Field("metadata.creationTimestamp"), Field("metadata.state.name")]
        fields += [Field(f"metadata.labels[{key}]", "label") for key in LABELS]
        fields += [Field(path.lstrip("+"), indexed=path[0] != "+") for path in paths.split()]
        rows = side.ask(Case("root", f"/v1/{id}")).body["data"]
        for index, column in enumerate(attributes["columns"]):
            fields += _cells(id, f"metadata.fields[{index}]", column, rows)
        kinds[id] = Kind(id, schema["pluralName"], attributes["namespaced"], fields, rows)
    return kinds


def _cells(id: str, path: str, column: Object, rows: list[Object]) -> list[Field]:
    name = column["name"]
    if name == "Restarts":
        return [Field(f"{path}[0]", "restarts", name), Field(f"{path}[1]", "last restart", name)]
    if name in _AGES:
        return [Field(path, "age", name)]
    counted = "number of" in column["description"].lower() and all(
        type(lookup(row, path)) is int for row in rows
    )
    if counted or column["type"] in ("integer", "number") or (id, name) in _COUNTED:
        return [Field(path, "number", name)]
    return [Field(path, "name" if column["format"] == "name" else "text", name)]


class Reads:
    def __init__(self, rng: Random, kinds: dict[str, Kind]) -> None:
        self._rng = rng
        self._kinds = kinds

    def draw(self) -> Case:
        rng = self._rng
        kind = self._kinds[rng.choice((*self._kinds, *_FAVOURED))]
        user = rng.choice(("root",) * 6 + ("tenant", "auditor") * 2 + (*USERS,))
        make = rng.choices((self._list, self._object, self._other, self._odd), (70, 14, 8, 8))[0]
        case = make(
            kind, Case(user, f"/v1/{rng.choice((kind.id, kind.plural, kind.plural, kind.id.upper()))}")
        )
        if rng.random() < 0.1:
            params, headers = rng.choice(_FORMATS)
            case = replace(case, params=[*case.params, *params], headers=headers)
        return case

    def _object(self, kind: Kind, case: Case) -> Case:
        rng = self._rng
        id = rng.choice(kind.rows)["id"] + rng.choice(("",) * 9 + ("-gone",))
        params = rng.choice((*_SHAPING, *[[]] * 9, [("link", "nothing")]))
        return replace(case, path=f"{case.path}/{quote(id)}{rng.choice(('', '', '/'))}", params=params)

    def _other(self, kind: Kind, case: Case) -> Case:
        paths = (
            *("", "/schemas", "/counts", "/count/count", "/apigroups", "/apigroups/apps", "/nothing"),
            *("/componentstatuses", "/bindings", "/authorization.k8s.io.selfsubjectaccessreviews"),
            *("/schemas/nothing", "/schemaDefinitions/nothing", "/apiRoot/v1"),
            *(f"/schemas/{kind.id}", f"/schemaDefinitions/{kind.id}") * 3,
        )
        return replace(case, path="/v1" + self._rng.choice(paths))

    def _odd(self, kind: Kind, case: Case) -> Case:
        rng = self._rng
        match rng.randrange(4):
            case 0:
                return replace(case, params=[("filter", rng.choice(_BAD_FILTERS))], mistake="filter")
            case 1:
                return replace(case, params=_split(rng.choice(_BAD_PARAMETERS.split())), mistake="summary")
        params = _split(rng.choice(_ODD_PARAMETERS.split()))
        sort = [Sort(Field("metadata.name", "name"))] if ("sort", "metadata.name") in params else []
        summary = [Field("metadata.name")] if ("summary", "metadata.name") in params else []
        size = 3 if ("pagesize", "3") in params else 0
        return replace(case, params=params, question=Question(sort=sort, pagesize=size, summary=summary))

    def _list(self, kind: Kind, case: Case) -> Case:
        rng = self._rng

        def some(*weights: int) -> range:
            return range(rng.choices(range(len(weights)), weights)[0])

        fields = [each for each in kind.fields if each.indexed or rng.random() < 0.3]
        plain = [
            each for each in fields if each.kind not in ("age", "last restart") and each.column != "Duration"
        ]
        summary = list({rng.choice(plain): None for _ in some(17, 2, 1)})
        only = bool(summary) and rng.random() < 0.5
        pagesize = 0 if only else rng.choice((0, 0, 1, 3, 10, 100000))
        question = Question(
            filters=[[self._term(kind, rng.choice(plain)) for _ in some(0, 6, 3, 1)] for _ in some(3, 5, 2)],
            selected=[self._selected() for _ in some(25, 1)],
            places=[rng.choice((*NAMESPACES, "p-one", "p-two", "p-none")) for _ in some(15, 2, 1)],
            outside_places=rng.random() < 0.3,
            sort=[self._sort(rng.choice(fields)) for _ in some(4, 4, 2, 1)],
            page=rng.choice((1, 1, 1, 2, 3)) if pagesize else 1,
            pagesize=pagesize,
            limit=4 * (not only and rng.random() < 0.03),
            summary=summary,
            summary_only=only,
            summary_by_namespace=bool(summary) and rng.random() < 0.4,
        )
        path = (
            f"{case.path}/{rng.choice(NAMESPACES)}" if kind.namespaced and rng.random() < 0.25 else case.path
        )
        shaping = rng.choice(_SHAPING) if rng.random() < 0.4 else []
        return replace(case, path=path, params=[*self._params(question), *shaping], question=question)

    def _sort(self, field: Field) -> Sort:
        address = field.path in ("status.podIP", "spec.clusterIP") and self._rng.random() < 0.5
        return Sort(field, self._rng.random() < 0.4, address)

    def _selected(self) -> Term:
        label, name = Field("metadata.labels[tier]", "label"), Field("metadata.name", "name")
        return self._rng.choice(
            (Term(label, "=", ("web",)), Term(label, "!"), Term(name, "!=", ("settings",)))
        )

    def _term(self, kind: Kind, field: Field) -> Term:
        rng = self._rng

        def value() -> str:
            text = spelled(field.of(rng.choice(kind.rows)))
            return rng.choice((text,) * 8 + (text.upper(), "absent"))

        numeric = field.kind in ("number", "restarts") or field.path == "metadata.labels[rank]"
        ops = ["=", "==", "!=", "~", "!~", "in", "NOTIN", "contains", "notcontains"]
        op = rng.choice(ops + ["", "!"] * (field.kind == "label") + ["<", ">", "lt", "gt"] * 2 * numeric)
        if op in ("<", ">", "lt", "gt"):
            return Term(field, op, (rng.choice(("0", "2", "9", "50", "-1")),))
        if op in ("in", "NOTIN"):
            return Term(field, op, tuple(text if _bare(text) else "" for text in (value(), value())))
        text = value()
        if op.endswith("~"):
            text = text[rng.randint(0, len(text) // 2) :][: rng.randint(2, 8)]
        elif op.endswith("contains"):
            text = rng.choice(text.split("|")) or "absent"
        return Term(field, op, (text,))

    def _params(self, question: Question) -> Params:
        params = [("filter", ",".join(map(self._spell, clause))) for clause in question.filters]
        for term in question.selected:
            name, key = (
                ("labelSelector", "tier")
                if term.field.kind == "label"
                else ("fieldSelector", "metadata.name")
            )
            params.append((name, f"{key}{term.op}{term.values[0]}" if term.values else f"!{key}"))
        keys = [
            ("ip({})" if key.address else "{}").format("-" * key.descending + key.field.path)
            for key in question.sort
        ]
        optional = {
            "projectsornamespaces" + "!" * question.outside_places: ",".join(question.places),
            "sort": ",".join(keys),
            "pagesize": question.pagesize,
            "page": question.pagesize and question.page,
            "limit": question.limit,
            "summary": ",".join(field.path for field in question.summary),
            "summaryonly": question.summary_only and "true",
            "summarynamespaced": question.summary_by_namespace and "true",
        }
        return params + [(name, str(value)) for name, value in optional.items() if value]

    def _spell(self, term: Term) -> str:
        path, op, rng = term.field.path, term.op, self._rng
        if op in ("", "!"):
            return op + path
        if op in ("in", "NOTIN"):
            return f"{path} {op} ({','.join(term.values)})"
        text, mark = term.values[0], rng.choice("\"'")
        if not _bare(text) or rng.random() < 0.3:
            text = mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark
        gap = " " if op.isalpha() or rng.random() < 0.1 else ""
        return gap.join((path, op, text))


def _bare(text: str) -> bool:
    return bool(re.fullmatch(r"\w[^\s=!(),<>~]*", text, re.ASCII))


def _split(query: str) -> Params:
    return [(name, value) for name, _, value in (pair.partition("=") for pair in query.split("&"))]
