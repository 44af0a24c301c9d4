"""Reading /v1, on a cluster of its own that nothing changes: the one that the comparison with Steve uses."""

import json
import re
from collections import Counter
from ipaddress import ip_address
from pathlib import Path
from random import Random
from urllib.parse import quote

import pytest
import yaml

from bench.differential import world
from bench.differential.compare import NAMES
from bench.differential.exchange import Case, Side
from bench.differential.model import lookup
from bench.differential.reads import Reads, survey
from bench.differential.world import GROUP, PROJECTS, ROBOT, USERS
from bench.rig.waiting import wait_for
from tests.checked import checked_drover

WIDGETS = f"{GROUP}.widgets"


@pytest.fixture(scope="module")
def kube(bare_kube):
    world.fill(bare_kube)
    # The API server warns of a Service that it notices before the Service's address.
    for event in bare_kube.list("v1", "Event", fieldSelector="involvedObject.kind!=Pod"):
        bare_kube.delete(event)
    return bare_kube


@pytest.fixture(scope="module")
def drover(bare_plane, kube, tmp_path_factory):
    with checked_drover(bare_plane.kubeconfig, tmp_path_factory.mktemp("drover")) as server:
        # An object's relationships hold the states of other types' objects.
        with server.client() as admin:
            wait_for(lambda: "warning" not in admin.get("/v1/counts").headers, "every type to load")
        yield server


@pytest.fixture(scope="module")
def http(drover):
    with drover.anonymous() as client:
        yield client


@pytest.fixture(scope="module")
def ask(drover, http):
    def send(path, user="root", method="GET", **headers):
        named = [(name.replace("_", "-"), value) for name, value in headers.items()]
        return http.request(method, path, headers=[*drover.headers(user, USERS[user]), *named])

    return send


@pytest.fixture(scope="module")
def get(ask):
    return lambda path, user="root": ask(path, user).raise_for_status().json()


def id_of(obj):
    return "/".join(filter(None, (obj["metadata"].get("namespace"), obj["metadata"]["name"])))


def ids(collection):
    return [row["id"] for row in collection["data"]]


def unrevised(collection):
    """A watch's bookmark moves the revision on although nothing has changed."""
    return collection | {"revision": collection["revision"].isdigit()}


def test_the_docs_list_exactly_the_differences_that_the_comparison_excuses():
    page = (Path(__file__).parents[1] / "docs/differences.md").read_text()
    assert sorted(re.findall(r"^\| `([a-z-]+)` \|", page, re.M)) == sorted(NAMES)


def test_generated_queries_give_what_a_naive_model_does(drover, http, kube):
    side = Side(drover, http, kube)
    reads, wholes, checked = Reads(Random(1), survey(side)), {}, 0
    projects = {
        "root": PROJECTS,
        "auditor": PROJECTS,
        "tenant": {"alpha": "p-one"},
        "owner": {"gamma": "p-two"},
    }
    while checked < 500:
        case = reads.draw()
        if (
            case.question
            and case.user in projects
            and not case.headers
            and (answer := side.ask(case)).status == 200
        ):
            key = case.user, case.path
            if key not in wholes:
                wholes[key] = side.ask(Case(case.user, case.path)).body["data"]
            assert case.question.explains(answer.body, wholes[key], projects[case.user]), str(case)
            checked += 1


# What the Rancher Dashboard asks for. The expected rows are worked out from the API server's own list.

SYSTEM = ("kube-node-lease", "kube-public", "kube-system")
MINE = f"filter=metadata.namespace NOTIN ({','.join(SYSTEM)})"
PAGE, ALL = "page=1&pagesize=100", "pagesize=100000"
BY_NAME = f"{PAGE}&sort=metadata.name"
POD_SEARCH = (
    "metadata.state.name metadata.name metadata.namespace spec.containers.image metadata.fields[1] "
    "metadata.fields[5] spec.nodeName"
)
EVENT_SEARCH = (
    "metadata.state.name metadata.fields[0] _type reason involvedObject.kind metadata.fields[4] metadata.fields[5] "
    "message metadata.fields[7] metadata.fields[8] metadata.name metadata.namespace"
)
CUSTOM_SEARCH = "metadata.state.name metadata.name metadata.namespace " + " ".join(
    f"metadata.fields[{n}]" for n in range(1, 5)
)
KINDS = {
    "namespaces": ("v1", "Namespace"),
    "nodes": ("v1", "Node"),
    "endpoints": ("v1", "Endpoints"),
    "events": ("v1", "Event"),
    "secrets": ("v1", "Secret"),
    "configmaps": ("v1", "ConfigMap"),
    "services": ("v1", "Service"),
    "pods": ("v1", "Pod"),
    "apps.deployments": ("apps/v1", "Deployment"),
    "networking.k8s.io.ingresses": ("networking.k8s.io/v1", "Ingress"),
    WIDGETS: (f"{GROUP}/v1", "Widget"),
}


def search(paths, word):
    return "filter=" + ",".join(f"{path}~{word}" for path in paths.split())


def at(path, missing=""):
    return lambda obj: lookup(obj, path) or missing


def having(path, *values):
    return lambda obj: lookup(obj, path) in values


def pod_state(pod):
    container = pod["status"]["containerStatuses"][0]["state"]
    reason = pod["status"].get("reason")
    shown = lookup(container, "waiting.reason") or lookup(container, "terminated.reason") or reason
    shown = shown or pod["status"]["phase"]
    return shown[0].lower() + shown[1:]


def crashing(pod):
    return pod_state(pod) == "crashLoopBackOff"


def mine(obj):
    return obj["metadata"]["namespace"] not in SYSTEM


def inside(*namespaces):
    return having("metadata.namespace", *namespaces)


name = at("metadata.name")
restarts = at("status.containerStatuses.0.restartCount", 0)
last_restart = at("status.containerStatuses.0.lastState.terminated.finishedAt")
LATEST = [(at("lastTimestamp"), True)]
NAMED = [(name, False)]
EVERY_NODE = ",".join(f'spec.nodeName="node-{n}"' for n in range(1, 101))
# The request, which rows pass, and the sort keys, each with whether it descends.
DASHBOARD = [
    *(
        (f"{kind}?{ALL}", bool, [])
        for kind in ("namespaces", "nodes", "endpoints", "services", "networking.k8s.io.ingresses")
    ),
    (f"events?page=1&pagesize=10&sort=-metadata.fields[0]&{MINE}", mine, LATEST),
    (f"secrets?filter=metadata.fields.1~kubernetes.io/tls&{ALL}", having("type", "kubernetes.io/tls"), []),
    (
        "pods?exclude=metadata.managedFields?page=1&pagesize=1&filter=metadata.state.name=crashLoopBackOff",
        crashing,
        [],
    ),
    (f"pods?{BY_NAME}", bool, NAMED),
    (f"pods?{BY_NAME}&{MINE}", mine, NAMED),
    (f"pods?{BY_NAME}&{MINE}&revision=REVISION", mine, NAMED),
    (f"pods?page=3&pagesize=20&sort=metadata.name&{MINE}", mine, NAMED),
    (f"pods?{BY_NAME}&filter=metadata.state.name IN (crashLoopBackOff)&{MINE}", crashing, NAMED),
    (f"pods?{BY_NAME}&{search(POD_SEARCH, 'crash')}&{MINE}", crashing, NAMED),
    (
        f"pods?{BY_NAME}&{search(POD_SEARCH, json.dumps('catalog-1'))}&{MINE}",
        having("metadata.labels.app", "catalog"),
        NAMED,
    ),
    (
        f"pods?{PAGE}&sort=-metadata.fields[3][0],-metadata.fields[3][1],-metadata.name&{MINE}",
        mine,
        [(restarts, True), (last_restart, False), (name, True)],
    ),
    (
        f"pods?{PAGE}&sort=metadata.creationTimestamp&{MINE}",
        mine,
        [(at("metadata.creationTimestamp"), False)],
    ),
    (f"pods?{PAGE}&sort=metadata.state.name,metadata.name&{MINE}", mine, [(pod_state, False), *NAMED]),
    (
        f"pods?{PAGE}&sort=metadata.fields[5]&{MINE}",
        mine,
        [(lambda pod: ip_address(pod["status"]["podIP"]), False)],
    ),
    (f"pods?{PAGE}&sort=metadata.namespace,metadata.name&{MINE}", mine, []),
    (f"pods?{PAGE}&sort=spec.nodeName,metadata.name&{MINE}", mine, [(at("spec.nodeName"), False), *NAMED]),
    (f"pods?projectsornamespaces=gamma,delta&{BY_NAME}", inside("gamma", "delta"), NAMED),
    (
        f'pods?projectsornamespaces=delta,p-one&{BY_NAME}&filter=metadata.namespace!="p-one"',
        inside("alpha", "beta", "delta"),
        NAMED,
    ),
    (
        f'events?{PAGE}&sort=-metadata.fields[0]&filter=involvedObject.uid="UID"',
        "about the first event's pod",
        LATEST,
    ),
    (f"apps.deployments?{BY_NAME}&{MINE}&includeAssociatedData=true", mine, NAMED),
    (
        f"pods/alpha?{ALL}&filter=metadata.labels[app] IN (billing)",
        having("metadata.labels.app", "billing"),
        [],
    ),
    (f"services/alpha?{ALL}", bool, []),
    (
        "nodes?pagesize=1&filter=status.addresses.type~ExternalIP",
        having("metadata.name", "node-2", "node-5"),
        [],
    ),
    ("configmaps/alpha?", bool, []),
    ("secrets/alpha?", bool, []),
    (
        'nodes?page=1&pagesize=10&sort=metadata.name&filter=spec.taints.key!~"example.com/gpu"&filter=spec.taints.key!~"etcd"',
        having("metadata.name", "node-0", "node-1", "node-3", "node-4"),
        NAMED,
    ),
    (f"nodes?{BY_NAME}", bool, NAMED),
    (f"pods?{ALL}&filter={EVERY_NODE}", having("spec.nodeName", "node-1", "node-2"), []),
    (
        f'pods?{ALL}&sort=metadata.name&filter=spec.nodeName="node-1"',
        having("spec.nodeName", "node-1"),
        NAMED,
    ),
    (f"apps.deployments/alpha?exclude=metadata.managedFields&includeAssociatedData=true&{ALL}", bool, []),
    (f'events?{PAGE}&sort=-metadata.fields[0]&filter=metadata.namespace="beta"', inside("beta"), LATEST),
    (f"configmaps?{BY_NAME}&{MINE}", mine, NAMED),
    (f"secrets?{BY_NAME}&{MINE}", mine, NAMED),
    (
        f"events?{PAGE}&sort=-metadata.fields[0]&{search(EVENT_SEARCH, 'BackOff')}&{MINE}",
        having("reason", "BackOff"),
        LATEST,
    ),
    (
        f"{WIDGETS}?{BY_NAME}&{search(CUSTOM_SEARCH, 'red')}&{MINE}",
        having("spec.colour", "red", "Red", "dark red"),
        NAMED,
    ),
]


@pytest.mark.parametrize(("request_", "passes", "keys"), DASHBOARD, ids=[each[0][:90] for each in DASHBOARD])
def test_the_dashboards_lists_hold_the_right_rows(get, kube, request_, passes, keys):
    plural, _, namespace = request_.partition("?")[0].partition("/")
    objects = kube.list(*KINDS[plural], namespace or None)
    if "UID" in request_:
        uid = objects[0]["involvedObject"]["uid"]
        request_, passes = request_.replace("UID", uid), having("involvedObject.uid", uid)
    request_ = request_.replace(
        "REVISION", str(max(int(obj["metadata"]["resourceVersion"]) for obj in objects))
    )
    expected = sorted(filter(passes, objects), key=id_of)
    for key, descending in reversed(keys):
        expected.sort(key=key, reverse=descending)
    page, size = (
        int(lookup(re.findall(rf"\b{word}=(\d+)", request_), "0") or 0) for word in ("page", "pagesize")
    )
    start = max(page - 1, 0) * size

    listed = get(f"/v1/{request_}&exclude=metadata.managedFields")

    assert ids(listed) == [id_of(obj) for obj in expected[start : start + size if size else None]] != []
    assert listed["count"] == len(expected)
    assert not any("managedFields" in row["metadata"] for row in listed["data"])


def test_the_dashboards_summaries_count_each_state(get, kube):
    pods = kube.list("v1", "Pod")
    overview = get(f"/v1/pods?{MINE}&summary=metadata.state.name&summaryonly&summarynamespaced")
    counts = {
        state: {
            "total": total,
            "namespace": Counter(p["metadata"]["namespace"] for p in pods if pod_state(p) == state),
        }
        for state, total in Counter(map(pod_state, pods)).items()
    }
    assert (overview["data"], overview["count"]) == ([], len(pods))
    assert overview["summary"] == [{"property": "metadata.state.name", "counts": counts}]

    detail = get(
        "/v1/pods/alpha?summary=metadata.state.name&summaryonly=&filter=metadata.labels[app]+IN+(billing)"
    )
    states = Counter(map(pod_state, kube.list("v1", "Pod", "alpha", labelSelector="app=billing")))
    assert detail["summary"][0]["counts"] == {state: {"total": total} for state, total in states.items()}

    deployments = get(
        f"/v1/apps.deployments?{MINE}&summary=metadata.state.name&summaryonly&summarynamespaced"
    )
    assert sum(entry["total"] for entry in deployments["summary"][0]["counts"].values()) == 12


def test_the_dashboard_boots_and_opens_a_pod(get, kube):
    query = f"?{ALL}&exclude=metadata.managedFields"
    assert {"pod", "count", f"{GROUP}.widget"} < set(ids(get(f"/v1/schemas{query}")))
    assert get(f"/v1/counts{query}")["data"][0]["counts"]["pod"]["summary"]["count"] == 48
    assert ids(get(f"/v1/userpreferences{query}")) == ["root"]
    pod = get("/k8s/clusters/local/v1/pods/alpha/billing-1-0?exclude=metadata.managedFields")
    assert pod["spec"] == kube.get(pod)["spec"]
    assert pod["links"]["self"].endswith("/k8s/clusters/local/v1/pods/alpha/billing-1-0")
    definition = get("/v1/schemaDefinitions/pod")
    fields = definition["definitions"][definition["definitionType"]]["resourceFields"]
    assert fields["spec"]["type"] == "io.k8s.api.core.v1.PodSpec"


# URLs and formats


@pytest.mark.parametrize("type", ["apps.deployment", "apps.deployments", "APPS.Deployments"])
def test_a_type_is_found_by_id_or_plural_and_a_collection_has_its_envelope(ask, drover, type):
    reply = ask(f"/v1/{type}/alpha/?pagesize=2")
    url, listed = f"{drover.url}/v1/{type}/alpha/", reply.json()
    assert reply.headers["X-Api-Schemas"] == f"{drover.url}/v1/schemas"
    assert int(listed.pop("revision")) >= max(
        int(row["metadata"]["resourceVersion"]) for row in listed["data"]
    )
    assert [row["type"] for row in listed.pop("data")] == ["apps.deployment"] * 2
    assert listed == {
        "type": "collection",
        "resourceType": "apps.deployment",
        "links": {"self": url},
        "createTypes": {"apps.deployment": f"{drover.url}/v1/apps.deployments"},
        "actions": {},
        "count": 3,
        "continue": "2",
        "pagination": {"first": url, "next": f"{url}?pagesize=2&continue=2", "partial": True},
    }


@pytest.mark.parametrize("paging", ["limit=7", "pagesize=7&page=1"])
def test_following_next_gives_every_row_once(get, paging):
    seen, url = [], f"/v1/pods?sort=metadata.state.name&{paging}"
    while url:
        listed = get(url)
        seen += ids(listed)
        url = listed.get("pagination", {}).get("next")
    assert seen == ids(get("/v1/pods?sort=metadata.state.name"))


@pytest.mark.parametrize(
    ("plural", "parameter", "selector"),
    [
        ("pods", "labelSelector", "app in (billing,catalog),tier!=web,rank>8"),
        ("pods", "fieldSelector", "status.phase!=Running,metadata.namespace=beta"),
        ("secrets", "fieldSelector", "type=kubernetes.io/tls"),
        ("nodes", "fieldSelector", "spec.unschedulable=false"),
        ("batch.jobs", "fieldSelector", "status.successful=1"),
        ("batch.jobs", "fieldSelector", "status.successful=0"),
    ],
)
def test_selectors_select_what_they_do_in_kubernetes(get, kube, plural, parameter, selector):
    kind = (KINDS | {"batch.jobs": ("batch/v1", "Job")})[plural]
    expected = [id_of(obj) for obj in kube.list(*kind, **{parameter: selector})]
    assert ids(get(f"/v1/{plural}?{parameter}={quote(selector)}")) == expected != []


def test_a_page_may_be_sized_by_limit(get):
    assert ids(get("/v1/pods?limit=2&page=2")) == ids(get("/v1/pods"))[2:4]


def test_a_computed_type_is_reshaped_like_any_other(get):
    url = "/v1/management.cattle.io.clusters"
    [cluster] = get(f"{url}?include=spec&exclude=spec.description&checkPermissions=pod")["data"]
    assert cluster.keys() == {"id", "type", "links", "actions", "spec", "resourcePermissions"}
    assert cluster["spec"].keys() == {"displayName", "internal"}
    assert "list" in cluster["resourcePermissions"]["pod"]
    assert "status" not in get(f"{url}/local?exclude=status")


def test_every_format_holds_the_same_collection(ask, get):
    path = f"/v1/{WIDGETS}/alpha?summary=spec.colour&exclude=metadata.fields"
    expected = unrevised(get(path))
    assert unrevised(yaml.safe_load(ask(path, accept="application/yaml").text)) == expected
    assert unrevised(yaml.safe_load(ask(f"{path}&_format=yaml").text)) == expected
    assert unrevised(get(f"{path}&_format=xml")) == expected

    *lines, blank, end = ask(path, accept="application/jsonl").text.split("\n")
    envelope, *rows, summary = map(json.loads, lines)
    assert (unrevised(envelope) | {"data": rows, "summary": [summary]}, blank, end) == (expected, "", "")

    page = ask(path, user_agent="Mozilla/5.0").text
    assert unrevised(json.JSONDecoder().raw_decode(page.partition("var data = ")[2])[0]) == expected


def test_replies_are_compressed_only_on_request(ask):
    packed, plain = (
        ask("/v1/configmaps?exclude=metadata.fields", accept_encoding=how) for how in ("gzip", "identity")
    )
    assert (packed.headers["Content-Encoding"], plain.headers.get("Content-Encoding")) == ("gzip", None)
    assert unrevised(packed.json()) == unrevised(plain.json())


def test_markup_in_an_error_is_inert_in_html(ask):
    reply = ask("/v1/pods?_format=html&sort=" + quote("</script><img src=x>"))
    assert reply.status_code == 400
    assert "<img" not in reply.text


def test_forwarded_headers_from_an_unnamed_proxy_change_no_link(ask, drover):
    reply = ask(
        "/v1/nodes", x_forwarded_host="evil.example", x_forwarded_proto="https", x_api_url_prefix="/x"
    )
    assert reply.json()["links"]["self"] == f"{drover.url}/v1/nodes"


@pytest.mark.parametrize(
    ("method", "path", "status", "code", "cause"),
    [
        ("GET", "pods?filter=metadata.name", 400, "BadRequest", "expected an operator"),
        ("GET", "pods?filter=metadata.name=a b", 400, "BadRequest", "put a value in quotes"),
        ("GET", 'pods?filter=metadata.name="a', 400, "BadRequest", "closing quote"),
        ("GET", "pods?filter=metadata.name in (a", 400, "BadRequest", "')'"),
        ("GET", "pods?filter=spec.priority>high", 400, "BadRequest", "a number"),
        ("GET", "pods?sort=a..b", 400, "BadRequest", "not a field path"),
        ("GET", "pods?labelSelector=a in b", 400, "BadRequest", "invalid label selector"),
        ("GET", "pods?fieldSelector=a", 400, "BadRequest", "invalid field selector"),
        ("GET", "pods?summaryonly", 400, "BadRequest", "needs `summary`"),
        ("GET", "pods?continue=x", 400, "BadRequest", "previous page"),
        ("GET", "pods?filter=" + ",".join(f"id~{n}" for n in range(101)), 400, "BadRequest", "limit is 100"),
        ("GET", "pods?summary=" + ",".join(f"a{n}" for n in range(33)), 400, "BadRequest", "limit is 32"),
        ("GET", "pods?sort=" + "id," * 9, 400, "BadRequest", "limit is 8"),
        ("GET", "pods?sort=" + "a." * 32 + "a", 400, "BadRequest", "at most 32 steps"),
        ("GET", "pods?" + "exclude=a&" * 65, 400, "BadRequest", "at most 64"),
        ("GET", "pods?sort=links.self", 422, "InvalidBodyContent", "differs between callers"),
        ("GET", "pods?revision=x", 400, "invalid revision query param", "whole number"),
        ("GET", "pods?revision=99999999", 400, "unknown revision", "try again"),
        ("GET", "pods/alpha/none", 404, "NotFound", 'pods "none" not found'),
        ("GET", "pods/alpha/a%2Fb", 400, "BadRequest", "cannot be the name"),
        ("DELETE", "nodes/node-0/status", 404, "NotFound", "not the URL"),
        ("GET", "nodes/node-0?_method=DELETE", 405, "MethodNotAllowed", "cannot turn GET"),
        ("GET", "bindings", 405, "MethodNotAllowed", "cannot be listed"),
        ("OPTIONS", "pods", 405, "MethodNotAllowed", "no OPTIONS"),
        ("DELETE", "pods", 403, "PermissionDenied", "may not DELETE the collection"),
        ("POST", "nodes/node-0?action=melt", 403, "PermissionDenied", "no action 'melt'"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_mistake_gets_an_error_that_names_its_cause(ask, method, path, status, code, cause):
    reply = ask(f"/v1/{path}", method=method)
    error = reply.json()
    assert (reply.status_code, error["type"], error["status"], error["code"]) == (
        status,
        "error",
        status,
        code,
    )
    assert cause in error["message"]


def test_an_unknown_type_and_a_hidden_one_look_the_same(ask):
    replies = ask("/v1/nothings", "nobody"), ask("/v1/secrets", "nobody")
    assert [(reply.status_code, reply.text) for reply in replies] == [(404, "")] * 2


# What an object carries


def test_parts_of_each_object_can_be_kept_dropped_or_blanked(get):
    path = "/v1/configmaps/alpha/settings"
    kept = get(f"{path}?include=data&include=metadata.name&exclude=data.log-level&excludeValues=data")
    assert kept.pop("links") == get(path)["links"]
    assert kept == {
        "id": "alpha/settings",
        "type": "configmap",
        "metadata": {"name": "settings"},
        "data": {"app.properties": ""},
    }


def test_an_objects_own_reserved_names_move_aside(get):
    gadget = get(f"/v1/{GROUP}.gadgets?filter=_id=1")["data"][0]
    assert (gadget["id"], gadget["type"]) == ("gadget-1", f"{GROUP}.gadget")
    assert [gadget[key] for key in ("_id", "_type", "_links", "_actions")] == [
        1,
        "own",
        {"home": "x"},
        ["go"],
    ]


@pytest.mark.parametrize("plural", ["secrets", "configmaps"])
def test_a_helm_release_is_left_out_or_decoded(get, plural):
    def data(query):
        listed = get(f"/v1/{plural}/alpha?filter=metadata.name=release&{query}")["data"][0]["data"]
        assert get(f"/v1/{plural}/alpha/release?{query}")["data"] == listed
        return listed

    assert data("") == {}
    assert data("excludeValues=data") == {"release": ""}
    assert data("includeHelmData=true")["release"]["info"] == {"status": "deployed"}


def test_a_helm_release_that_cannot_be_decoded_is_sent_as_it_is(get):
    assert get("/v1/secrets/alpha/broken?includeHelmData=true")["data"] == {"release": "bm90IGEgcmVsZWFzZQ=="}


def test_workloads_carry_the_states_of_the_children_that_the_caller_may_see(get):
    def associated(plural, namespace, user):
        rows = get(f"/v1/{plural}/{namespace}?includeAssociatedData=true", user)["data"]
        return rows[0]["metadata"].get("associatedData")

    pods = get("/v1/pods/beta?filter=metadata.labels[app]=billing")["data"]
    [entry] = associated("apps.deployments", "beta", "member")
    assert entry["gvk"] == {"group": "", "version": "v1", "kind": "Pod"}
    assert {each["childName"]: each["state"]["error"] for each in entry["data"]} == {
        pod["metadata"]["name"]: json.dumps(pod["metadata"]["state"]["error"]) for pod in pods
    }
    assert associated("apps.deployments", "alpha", "member") is None
    assert [each["podName"] for each in associated("batch.cronjobs", "alpha", "member")[0]["data"]] == [
        "done",
        "failed",
        "running",
    ]


def test_permissions_are_checked_in_the_namespace_that_an_object_stands_for(get, drover):
    rows = get("/v1/namespaces?checkPermissions=pods,apps.deployment,node,nothing", "member")["data"]
    assert [row["resourcePermissions"] for row in rows] == [
        {
            "pods": {"list": f"{drover.url}/api/v1/namespaces/beta/pods"},
            "apps.deployment": {"list": f"{drover.url}/apis/apps/v1/namespaces/beta/deployments"},
        }
    ]


def test_relationships_show_both_ways_and_only_what_the_caller_may_read(get):
    def related(path, user):
        entries = get(f"/v1/{path}", user)["metadata"]["relationships"] or ()
        return {
            (e["rel"], e.get("toType") or e["fromType"], e.get("toId") or e.get("fromId")): e.get("state")
            for e in entries
        }

    assert (
        related("pods/alpha/billing-1-0", "root").items()
        >= {
            ("uses", "configmap", "alpha/settings"): "active",
            ("uses", "serviceaccount", "alpha/default"): "active",
        }.items()
    )
    assert ("owner", "apps.replicaset", "alpha/billing-1") in related("pods/alpha/billing-1-0", "root")
    assert related("pods/alpha/billing-1-0", ROBOT)["uses", "configmap", "alpha/settings"] is None
    assert ("uses", "pod", "alpha/billing-1-0") in related("configmaps/alpha/settings", "root")
    assert related("configmaps/alpha/settings", "picker") == {}


def test_cells_show_the_time_since_the_objects_own_timestamps(get):
    event = get("/v1/events?pagesize=1")["data"][0]
    cells = event["metadata"]["fields"]
    assert cells[7] == "300d"
    assert get(f"/v1/events.k8s.io.events/{event['id']}")["metadata"]["fields"][::7] == cells[::7]
    crashed = get("/v1/pods?pagesize=1&sort=metadata.fields[3][1]")["data"][0]
    assert re.fullmatch(rf"{restarts(crashed)} \(\d+y\w* ago\)", crashed["metadata"]["fields"][3])


def test_a_custom_date_column_is_a_timestamp_in_lists_and_an_age_by_id(get):
    widget = get(f"/v1/{WIDGETS}?pagesize=1&sort=-spec.built")["data"][0]
    assert widget["metadata"]["fields"][7] == widget["spec"]["built"]
    assert get(f"/v1/{WIDGETS}/{widget['id']}")["metadata"]["fields"][7] == "9d"


def test_jobs_sort_by_how_long_they_ran(get):
    cells = [job["metadata"]["fields"][3] for job in get("/v1/batch.jobs?sort=metadata.fields[3]")["data"]]
    finished, running = cells[:4], cells[4:]
    assert finished == sorted(finished, key=["45s", "10m", "9h"].index)
    assert running == sorted(running) != sorted(running, reverse=True)


def test_whatever_needs_someone_to_act_is_an_error_in_rows_and_counts(get):
    def errors(plural):
        return {
            row["id"]: row["metadata"]["state"]["name"]
            for row in get(f"/v1/{plural}?filter=metadata.state.error=true")["data"]
        }

    assert errors("nodes") == {"node-3": "error", "node-4": "unavailable", "node-5": "unavailable"}
    assert errors("persistentvolumes") == {"volume-3": "failed"}
    assert (
        {"crashLoopBackOff"}
        <= set(errors("pods").values())
        <= {"crashLoopBackOff", "imagePullBackOff", "evicted"}
    )
    assert get("/v1/counts/count")["counts"]["pod"]["summary"]["errors"] == len(errors("pods"))


# Rights


@pytest.mark.parametrize(
    ("user", "path", "expected"),
    [
        ("tenant", "services?filter=metadata.name=billing", "alpha/billing beta/billing"),
        ("tenant", "services/gamma", ""),
        ("tenant", "services?projectsornamespaces!=alpha&filter=metadata.name=billing", "beta/billing"),
        ("tenant", "services?filter=metadata.namespace=gamma,id=alpha/billing", "alpha/billing"),
        ("owner", "apps.statefulsets", "gamma/ledger"),
        ("picker", "configmaps", "alpha/settings beta/settings delta/settings gamma/settings"),
        ("picker", "configmaps/beta", "beta/settings"),
        ("picker", WIDGETS, "beta/widget-1 beta/widget-2"),
        ("picker", "nodes", "node-1"),
        ("clerk", "secrets", ""),
        ("member", "apps.daemonsets?pagesize=1", "alpha/agent"),
        (ROBOT, "serviceaccounts", "alpha/default alpha/robot"),
        ("nobody", "namespaces", ""),
        ("owner", "namespaces", "gamma scratch"),
    ],
)
def test_a_list_holds_what_the_callers_rights_cover(get, user, path, expected):
    assert ids(get(f"/v1/{path}", user)) == expected.split()


def test_a_right_in_one_group_or_namespace_grants_nothing_beyond_it(ask):
    assert ask("/v1/pods", "clerk").status_code == 404
    assert ask("/v1/nodes", "member").status_code == 404
    assert ask("/v1/pods/gamma/billing-1-0", "tenant").json()["code"] == "Forbidden"


def test_a_namespace_that_the_caller_cannot_read_is_a_bare_name_that_no_query_sees_through(get):
    alpha, beta, _ = get("/v1/namespaces", "tenant")["data"]
    assert alpha["metadata"]["labels"]["field.cattle.io/projectId"] == "p-one"
    assert (beta["metadata"], beta["status"]) == ({"name": "beta", "labels": {}, "annotations": {}}, {})
    label = "metadata.labels[field.cattle.io/projectId]"
    assert ids(get(f"/v1/namespaces?filter={label}=p-one", "tenant")) == ["alpha"]
    assert get(f"/v1/namespaces?summary={label}", "tenant")["summary"][0]["counts"] == {"p-one": {"total": 1}}
    assert {id.split("/")[0] for id in ids(get("/v1/pods?projectsornamespaces=p-one", "tenant"))} == {"alpha"}
    assert all("uid" in row["metadata"] for row in get("/v1/namespaces", "clerk")["data"])


@pytest.mark.parametrize("user", USERS)
def test_counts_equal_what_the_caller_can_list(get, ask, user):
    counts = get("/v1/counts", user)["data"][0]["counts"]
    for type in "pod", "configmap", "secret", "node", "namespace", "apps.deployment", f"{GROUP}.widget":
        reply = ask(f"/v1/{type}", user)
        assert (type in counts) == (reply.status_code == 200)
        if type in counts:
            rows = [row["metadata"] for row in reply.json()["data"]]
            summary, namespaces = counts[type]["summary"], counts[type].get("namespaces", {})
            assert summary.get("count", 0) == len(rows)
            assert summary.get("errors", 0) == sum(row.get("state", {}).get("error", 0) for row in rows)
            assert {name: each["count"] for name, each in namespaces.items()} == Counter(
                row["namespace"] for row in rows if "namespace" in row
            )


def test_links_show_what_the_caller_may_do_with_each_object(get, ask, drover):
    def links(path, user):
        return {row["id"]: set(row["links"]) - {"self"} for row in get(f"/v1/{path}", user)["data"]}

    everything = {"view", "update", "patch", "remove"}
    assert links("pods/alpha?pagesize=1", "tenant") == {"alpha/billing-1-0": {*everything, "log"}}
    assert links("pods/beta?pagesize=1", "member") == {"beta/billing-1-0": set()}
    assert links("configmaps/beta", "picker") == {"beta/settings": {"view", "update"}}
    subresources = {"log", "exec", "attach", "portforward", "proxy", "status", "binding", "eviction"}
    assert links("pods/gamma?pagesize=1", "owner")["gamma/billing-1-0"] >= everything | subresources
    assert "finalize" in get("/v1/namespaces/alpha")["links"]
    scale = get("/v1/apps.deployments/alpha/billing")["links"]["scale"]
    assert scale == f"{drover.url}/apis/apps/v1/namespaces/alpha/deployments/billing/scale"
    assert get(scale)["kind"] == "Scale"


def test_schemas_offer_the_methods_that_the_caller_has_anywhere(get):
    def methods(user):
        rows = get("/v1/schemas", user)["data"]
        return {row["id"]: (row.get("collectionMethods"), row.get("resourceMethods")) for row in rows}

    clerk = methods("clerk")
    assert clerk["secret"] == (["GET", "POST"], ["GET"])
    assert clerk["configmap"] == (None, ["PATCH", "DELETE"])
    assert "pod" not in clerk
    assert methods("nobody")["namespace"] == (["GET"], None)
    assert set(get("/v1", "clerk")["data"][0]["links"]) & {"secrets", "configmaps", "pods"} == {"secrets"}


def test_a_custom_types_schema_has_its_columns_and_its_definition(get, ask):
    schema = get(f"/v1/schemas/{GROUP}.widget")
    attributes = schema["attributes"]
    assert (schema["pluralName"], schema["resourceFields"], attributes["crd"]) == (WIDGETS, None, True)
    assert [(c["name"], c["field"]) for c in attributes["columns"][1:3]] == [
        ("Colour", "$.metadata.fields[1]"),
        ("Size", "$.metadata.fields[2]"),
    ]
    assert attributes["crdJSONPathParsers"]["Size"] == "{.spec.size}"
    assert get(f"/v1/schemaDefinitions/{GROUP}.widget")["definitionType"] == "com.example.parts.v1.Widget"
    assert ask(f"/v1/schemaDefinitions/{GROUP}.widget", "clerk").status_code == 404


def test_api_groups_are_listed_and_described(get):
    assert {"core", "apps", GROUP} < set(ids(get("/v1/apigroups")))
    assert get("/v1/apigroups/autoscaling")["preferredVersion"]["version"] == "v2"
    assert get("/v1/schemaDefinitions/apigroup")["definitionType"].endswith("meta.v1.APIGroup")


def test_a_type_that_cannot_be_watched_is_still_listed_and_filtered(get):
    assert "watch" not in get("/v1/schemas/componentstatus")["attributes"]["verbs"]
    assert ids(get("/v1/componentstatuses?filter=metadata.name~etcd")) == ["etcd-0"]


def test_sync_status_has_a_row_for_each_type_that_the_caller_may_list(get):
    get("/v1/counts")
    rows = {row["id"]: row for row in get("/v1/syncstatuses", ROBOT)["data"]}
    assert rows.keys() >= {"pod", "serviceaccount", "namespace"} and "secret" not in rows
    assert (rows["pod"]["status"], rows["pod"]["count"], rows["pod"]["lastError"]) == ("synced", 12, None)
