"""The interface: the example package, found by its entry point, beside extensions that are broken in each way."""

import tomllib
from base64 import b64encode
from pathlib import Path

import pytest
import yaml

from bench.rig.kube import rule
from bench.rig.objects import named
from bench.rig.servers import Drover
from bench.rig.waiting import wait_for
from tests.custom_kinds import followed
from tests.people import answers, ok, refused
from tests.sockets import shown, subscribe

ROOT = Path(__file__).parent.parent
EXAMPLE = ROOT / "examples/drover-backups"
CLAIMS = "/v1/persistentvolumeclaims"
COVERAGE = "/v1/backups.coverages"

FAULTY = """
from gateway.extensions.interface import *

def read(config_map):
    yield config_map["metadata"]["name"], int(config_map["data"]["divisor"])

def compute(group):
    yield {"metadata": {"name": group.key}, "share": 12 // group.found["configmap"][0]}

async def fail(*arguments):
    raise RuntimeError("on purpose")

CLAIM = "persistentvolumeclaim"
RAISING = Extension(
    schemas={"faulty.share": {"namespaced": True, "fields": {"share": "int"}}},
    types=[ComputedType("faulty.share", [Input("configmap", read, labels={"faulty": "yes"})], compute)],
    actions=[Action("configmap", "fail", fail)],
    aliases=[Alias("/faulty", fail)],
    links={"serviceaccount": {"self": "/mine", "token": "/mine", "docs": "https://example.com/{name}"}},
    payloads=[Payload(["example.com.backup"], {"packed": "yes"}, "log", "includeLog", lambda kind, text: 1 / 0)],
)
NOTHING = object()
RULE = Extension(states={CLAIM: {"states": [{"name": "odd"}]}, "node": {"states": [{"if": {"unknown": 1}}]}})
OPERAND = Extension(states={CLAIM: {"states": [{"if": {"below": [None, 1]}}]}})
SCHEMA = Extension(types=[ComputedType("faulty.undeclared")])
LINK = Extension(links={CLAIM: {"quoted": '/"'}})
ROOT = Extension(aliases=[Alias("/v1/pods", fail)])
CLASH = Extension(aliases=[Alias("/oapi", fail)])
"""
BROKEN = {
    "absent": "No module named 'no_such_module'",
    "nothing": "does not name an Extension",
    "rule": "unknown",
    "operand": "None",
    "schema": "has no schema faulty.undeclared",
    "link": "cannot be a link",
    "root": "/v1/pods is Drover's own",
    "clash": "/oapi belongs to the extension openshift",
}


def install(site, name, entry_points):
    """What pip leaves of a package besides its modules."""
    info = site / f"{name}-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 0\n")
    lines = [f"{key} = {value}" for key, value in entry_points.items()]
    (info / "entry_points.txt").write_text("\n".join(["[drover.extensions]", *lines]))


@pytest.fixture(scope="module")
def drover(plane, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    install(site, "drover_backups", project["entry-points"]["drover.extensions"])
    (site / "faulty.py").write_text(FAULTY)
    points = {name: f"faulty:{name.upper()}" for name in (*BROKEN, "raising")}
    install(site, "faulty", points | {"absent": "no_such_module:EXTENSION"})
    with Drover(plane.kubeconfig, site / "data", env={"PYTHONPATH": f"{site}:{EXAMPLE}"}) as server:
        yield server


@pytest.fixture(scope="module")
def api(drover):
    with drover.client() as client:
        yield client


@pytest.fixture
def operator(kube, api):
    definition = kube.create(yaml.safe_load((EXAMPLE / "crd.yaml").read_text()))
    followed(api, "example.com.backup")
    yield definition
    if kube.exists(definition):
        kube.delete(definition)
    wait_for(lambda: not kube.exists(definition), "the kind to go")
    answers(api, COVERAGE, 404)


@pytest.fixture
def claim(kube, ns):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    kube.create(named("v1", "PersistentVolumeClaim", "data", ns) | {"spec": spec})
    return f"{CLAIMS}/{ns}/data"


def state(obj):
    return obj["metadata"]["state"]["name"]


def test_the_example_adds_a_type_an_action_a_link_states_and_a_path(kube, api, ns, claim, operator):
    assert state(wait_for(lambda: ok(api.get(f"{COVERAGE}/{ns}"))["data"], "the claim")[0]) == "exposed"
    shown_claim = ok(api.get(claim))
    assert (
        "keepDays"
        in refused(api.post(shown_claim["actions"]["backUp"], json={"keepDays": 0}), 422)["message"]
    )
    name = ok(api.post(shown_claim["actions"]["backUp"], json={"keepDays": 3}))["name"]
    [backup] = ok(api.get(shown_claim["links"]["backups"]))["data"]
    assert (backup["id"], backup["spec"], state(backup)) == (
        f"{ns}/{name}",
        {"claim": "data", "keepDays": 3},
        "copying",
    )

    finished = {"status": {"finished": "2026-01-01T00:00:00Z"}}
    merge = {"Content-Type": "application/merge-patch+json"}
    assert state(ok(api.patch(backup["links"]["self"], json=finished, headers=merge))) == "kept"
    covered = ok(api.get(f"{COVERAGE}/{ns}/data"))
    assert (covered["backups"], covered["latest"], state(covered)) == (1, "2026-01-01T00:00:00Z", "active")
    assert ok(api.get(f"/backups/namespaces/{ns}/backups/{name}")) == kube.get(backup)


def test_an_action_has_only_the_callers_rights(kube, drover, as_user, user, ns, claim, operator):
    kube.grant(user, [rule("list", "persistentvolumeclaims")], ns)
    shown(drover, "backups.startInput", user)
    assert "cannot get" in refused(as_user.post(f"{claim}?action=backUp"), 403)["message"]
    kube.grant(user, [rule("get", "persistentvolumeclaims")], ns)
    answers(as_user, claim)
    assert "cannot create" in refused(as_user.post(f"{claim}?action=backUp"), 403)["message"]
    assert as_user.get(COVERAGE).status_code == 404


def test_all_of_it_goes_with_the_clusters_type(kube, drover, api, claim, operator):
    with subscribe(drover) as socket:
        socket.watch("schema")
        kube.delete(operator)
        socket.until(
            lambda frame: (frame["name"], frame["data"]["id"]) == ("resource.remove", "backups.coverage")
        )
    left = ok(api.get(claim))
    assert "backups" not in left["links"] and "actions" not in left
    assert "resourceActions" not in ok(api.get("/v1/schemas/persistentvolumeclaim"))
    refused(api.get("/backups/backups"), 404)


def test_the_manual_quotes_the_example():
    source = (EXAMPLE / "drover_backups.py").read_text()
    quoted = [
        part.partition("```")[0]
        for part in (ROOT / "docs/extensions.md").read_text().split("```python\n")[1:]
    ]
    assert quoted and [block for block in quoted if block not in source] == []


@pytest.mark.parametrize(("name", "cause"), BROKEN.items())
def test_a_broken_extension_is_logged_and_left_out(drover, name, cause):
    assert (
        cause
        in drover.log.partition(f"The extension {name} failed to load")[2].partition("The extension ")[0]
    )


def test_nothing_of_a_broken_extension_takes_effect(api, claim):
    shown_claim = ok(api.get(claim))
    assert (state(shown_claim), "quoted" in shown_claim["links"]) == ("pending", False)


def test_a_link_does_not_replace_one_that_exists(drover, api, ns):
    links = ok(api.get(f"/v1/serviceaccounts/{ns}/default"))["links"]
    assert links["docs"] == "https://example.com/default"
    assert links["self"].endswith("/default") and links["token"].endswith("/default/token")


def test_an_exception_costs_only_its_own_row_or_request(drover, api, ns):
    def add(namespace, name, divisor):
        config_map = named("v1", "ConfigMap", name, namespace, labels={"faulty": "yes"})
        ok(api.post("/v1/configmaps", json=config_map | {"data": {"divisor": divisor}}))

    for name, divisor in ("good", "4"), ("unread", "text"), ("zero", "0"), ("zero-too", "0"):
        add(ns, name, divisor)
    reply = api.get(f"/v1/faulty.shares/{ns}")
    assert [(row["metadata"]["name"], row["share"]) for row in ok(reply)["data"]] == [("good", 3)]
    assert "the extension raising failed" in reply.headers["warning"]
    assert drover.log.count("ZeroDivisionError: integer") == 1
    for name in "unread", "zero", "zero-too":
        ok(api.delete(f"/v1/configmaps/{ns}/{name}"))
    assert "warning" not in api.get("/v1/faulty.shares").headers

    for reply in api.post(f"/v1/configmaps/{ns}/good?action=fail"), api.get("/faulty/a"):
        assert "the extension raising failed" in refused(reply, 500)["message"]
    assert "on purpose" in drover.log


def test_a_payload_that_fails_to_decode_is_sent_as_it_is(api, ns, operator):
    data = {"log": b64encode(b"long").decode(), "size": "4"}
    backup = named("example.com/v1", "Backup", "b", ns, labels={"packed": "yes"}) | {"data": data}
    created = ok(api.post("/v1/example.com.backups", json=backup))
    assert created["data"] == {"size": "4"}
    ok(api.put(created["links"]["self"], json=created))
    assert ok(api.get(f"{created['links']['self']}?includeLog=true"))["data"] == data
