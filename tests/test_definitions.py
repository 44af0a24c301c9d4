import json

from hypothesis import given

from gateway.v1.definitions import Models
from tests.any_json import damaged, mistypings, quick

STRING = {"type": "string"}


def ref(name, **more):
    return {"$ref": f"#/definitions/{name}", **more}


def record(**properties):
    return {"type": "object", "properties": properties}


def array(items):
    return {"type": "array", "items": items}


def served(kind):
    return {"x-kubernetes-group-version-kind": [{"group": "example.test", "version": "v1", "kind": kind}]}


STANDARD = {"apiVersion": STRING, "kind": STRING, "metadata": ref("Meta", description="Who it is.")}
STANDARD_FIELDS = {**STANDARD, "metadata": {"type": "Meta", "description": "Who it is."}}
DEFINITIONS = {
    "io.k8s.api.core.v1.ConfigMap": record(**STANDARD, data=STRING),
    "Meta": record(name=STRING),
    "Quantity": {"type": "string", "description": "An amount."},
    "Loop": array(ref("Loop")),
    "Tree": {"description": "A tree.", "required": ["leaves", "absent"]}
    | served("Tree")
    | record(
        height={"type": "number", "description": "In metres."},
        evergreen={"type": "boolean"},
        leaves={"type": "integer"},
        anything={},
        weight=ref("Quantity"),
        branches=array(ref("Tree")),
        grid=array(array(ref("Meta"))),
        limits={"type": "object", "additionalProperties": ref("Quantity")},
        extra={"type": "object"},
        loop=ref("Loop"),
        root=record(depth={"type": "integer"}),
    ),
    "Widget": served("Widget") | record(**STANDARD, spec={}),
    "Open": served("Open") | {"type": "object"},
    "Broken": {"x-kubernetes-group-version-kind": "not a list"},
}
CRD = {"description": "A widget.", "required": ["spec"]} | record(
    metadata={"type": "object"},
    spec=record(
        port={"x-kubernetes-int-or-string": True},
        free={"type": "object", "description": "Anything."},
        labels={"type": "object", "additionalProperties": STRING},
        parts=array(record(size={"type": "integer"})),
    ),
)


def describe(kind, crd=None, definitions=DEFINITIONS, version="v1"):
    models = Models(json.dumps({"paths": {"/apis": {}}, "definitions": definitions}).encode())
    return models.describe("example.test", version, kind, crd)


def fields(description):
    return {name: definition["resourceFields"] for name, definition in description["definitions"].items()}


def test_a_description_holds_the_models_it_reaches_and_no_others():
    tree = describe("Tree")
    assert tree["definitionType"] == "Tree"
    assert tree["definitions"]["Tree"]["description"] == "A tree."
    assert tree["definitions"]["Meta"] == {
        "type": "Meta",
        "description": "",
        "resourceFields": {"name": STRING},
    }
    assert set(tree["definitions"]) == {"Tree", "Tree.root", "Meta"}


def test_field_types():
    assert fields(describe("Tree"))["Tree"] == {
        "height": {"type": "int", "description": "In metres."},
        "evergreen": {"type": "boolean"},
        "leaves": {"type": "int", "required": True},
        "anything": STRING,
        "weight": STRING,
        "branches": {"type": "array", "subtype": "Tree"},
        "grid": {"type": "array", "subtype": "array"},
        "limits": {"type": "map", "subtype": "string"},
        "extra": {"type": "map", "subtype": "string"},
        "loop": {"type": "array", "subtype": "array"},
        "root": {"type": "Tree.root"},
    }


def test_a_model_that_is_not_in_the_document():
    assert describe("Shrub") is None
    assert describe("Tree", version="v2") is None


def test_a_crd_overrides_all_but_the_standard_fields():
    widget = describe("Widget", CRD)
    assert widget["definitions"]["Widget"]["description"] == "A widget."
    assert fields(widget) == {
        "Meta": {"name": STRING},
        "Widget": STANDARD_FIELDS | {"spec": {"type": "Widget.spec", "required": True}},
        "Widget.spec": {
            "port": {"type": ""},
            "free": {"type": "map", "subtype": "Widget.spec.free", "description": "Anything."},
            "labels": {"type": "map", "subtype": "string"},
            "parts": {"type": "array", "subtype": "Widget.spec.parts"},
        },
        "Widget.spec.free": {},
        "Widget.spec.parts": {"size": {"type": "int"}},
    }


def test_a_model_without_fields_gets_the_standard_ones():
    assert fields(describe("Open", {"type": "object"})) == {"Open": STANDARD_FIELDS, "Meta": {"name": STRING}}


def test_a_crd_may_nest_deeper_than_python_recurses():
    schema = STRING
    for _ in range(1500):
        schema = record(a=schema)
    assert len(describe("Widget", schema)["definitions"]) == 1500 + len(["Meta"])


def test_any_one_field_of_a_model_may_have_the_wrong_type():
    for damage in mistypings({"properties": DEFINITIONS["Tree"]["properties"], "required": ["root"]}):
        assert "Tree" in fields(describe("Tree", definitions=DEFINITIONS | {"Tree": served("Tree") | damage}))


@quick
@given(damaged(CRD))
def test_an_arbitrary_crd_schema_keeps_the_standard_fields(crd):
    assert fields(describe("Widget", crd))["Widget"].items() >= STANDARD_FIELDS.items()
