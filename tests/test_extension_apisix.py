"""apisix.effectiveupstream."""

import pytest

from bench.rig.kube import rule
from bench.rig.objects import named
from bench.rig.waiting import wait_for
from tests.custom_kinds import followed, kinds
from tests.people import answers, ok, refused
from tests.sockets import outline, shown, subscribe

TYPE = "apisix.effectiveupstream"
URL = f"/v1/{TYPE}s"
APISIX = "apisix.apache.org"
DEFAULTS = {"loadbalancer": {"type": "roundrobin"}, "scheme": "http"}
INPUTS = [
    rule("list", "services"),
    rule("list", "endpointslices", "discovery.k8s.io"),
    rule("list", "ingresses", "networking.k8s.io"),
    rule("list", "apisixroutes apisixupstreams", APISIX),
]


@pytest.fixture(scope="module", autouse=True)
def apisix(kube, api):
    assert api.get(URL).status_code == 404
    with kinds(kube, f"{APISIX}/ApisixRoute", f"{APISIX}/ApisixUpstream"):
        followed(api, f"{APISIX}.apisixroute", f"{APISIX}.apisixupstream")
        yield
    answers(api, URL, 404)


def service(ns, name="httpbin", **spec):
    ports = [
        {"name": "http", "port": 80, "targetPort": 8080},
        {"name": "https", "port": 443, "targetPort": 8443},
    ]
    return named("v1", "Service", name, ns) | {"spec": {"ports": ports, **spec}}


def endpoints(ns, name="one", ports=(("http", 8080), ("https", 8443)), **ready):
    """`ready` is by the last number of each address, such as n7=True."""
    labels = {"kubernetes.io/service-name": "httpbin"}
    return named("discovery.k8s.io/v1", "EndpointSlice", name, ns, labels=labels) | {
        "addressType": "IPv4",
        "ports": [{"name": name, "port": port} for name, port in ports],
        "endpoints": [
            {"addresses": [f"10.0.0.{n[1:]}"], "conditions": {"ready": is_}} for n, is_ in ready.items()
        ],
    }


def backend(port):
    return {"serviceName": "httpbin", "servicePort": port}


def route(ns, *ports, name="route", spec=None):
    spec = spec or {"http": [{"backends": [backend(port) for port in ports]}]}
    return named(f"{APISIX}/v1", "ApisixRoute", name, ns) | {"spec": spec}


def upstream(ns, **spec):
    return named(f"{APISIX}/v1", "ApisixUpstream", "httpbin", ns) | {"spec": spec}


def ingress(ns, name, port, ingress_class=None, default=False):
    target = {"service": {"name": "httpbin", "port": {"number" if type(port) is int else "name": port}}}
    paths = [{"path": "/", "pathType": "Prefix", "backend": target}]
    spec = {"defaultBackend": target} if default else {"rules": [{"http": {"paths": paths}}]}
    return named("networking.k8s.io/v1", "Ingress", name, ns) | {
        "spec": spec | {"ingressClassName": ingress_class}
    }


def nodes(port, *hosts):
    return [{"host": f"10.0.0.{host}", "port": port, "weight": 100} for host in hosts]


def every(timeout):
    return dict.fromkeys(("connect", "send", "read"), timeout)


def settings(row):
    return {key: row[key] for key in ("loadbalancer", "scheme", "timeout", "retries") if key in row}


def rows(client, ns):
    return {row["port"]: row for row in ok(client.get(f"{URL}/{ns}"))["data"]}


@pytest.fixture
def write(api):
    """Creates objects through Drover, whose next list then shows them."""

    def create(*objects):
        for obj in objects:
            type = f"{obj['apiVersion'].rpartition('/')[0]}.{obj['kind']}".lstrip(".")
            ok(api.post(f"/v1/{type.lower()}", json=obj))

    return create


@pytest.mark.parametrize(
    "spec",
    [
        {
            "timeout": "5s",
            "portLevelSettings": [{"port": {"number": 443}, "scheme": "https", "timeout": "10s"}],
        },
        {
            "timeout": every("5s"),
            "portLevelSettings": [{"port": 443, "scheme": "https", "timeout": every("10s")}],
        },
    ],
    ids=["old", "current"],
)
def test_each_routed_port_inherits_what_it_does_not_set(api, write, ns, spec):
    write(service(ns), endpoints(ns, n1=True), route(ns, 80, "https"), upstream(ns, retries=2, **spec))
    plain, secure = (rows(api, ns)[port] for port in (80, 443))
    assert (plain["id"], secure["id"]) == (f"{ns}/{ns}_httpbin_80", f"{ns}/{ns}_httpbin_443")
    assert settings(plain) == DEFAULTS | {"timeout": every("5s"), "retries": 2}
    assert settings(secure) == DEFAULTS | {"scheme": "https", "timeout": every("10s"), "retries": 2}
    assert (plain["nodes"], secure["nodes"]) == (nodes(8080, 1), nodes(8443, 1))
    assert plain["metadata"]["state"]["name"] == "active"
    assert ok(api.get(secure["links"]["self"])) == secure
    linked = ok(api.get(f"/v1/{APISIX}.apisixupstreams/{ns}/httpbin"))["links"]["effective"]
    assert ok(api.get(linked))["count"] == 2


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"loadbalancer": "ewma"}, {"loadbalancer": {"type": "ewma"}}),
        ({"loadbalancer": {"type": "chash", "key": "k"}}, {"loadbalancer": {"type": "chash", "key": "k"}}),
        ({"timeout": {"read": "1s"}}, {"timeout": every("60s") | {"read": "1s"}}),
        ({"retries": 3, "portLevelSettings": [{"port": 80, "retries": 0}]}, {"retries": 0}),
    ],
)
def test_settings_take_the_current_form(api, write, ns, spec, expected):
    write(service(ns), route(ns, 80), upstream(ns, **spec))
    assert settings(rows(api, ns)[80]) == DEFAULTS | expected


@pytest.mark.parametrize(("key", "one"), [("http", "backend"), ("tcp", "backend"), ("stream", "backend")])
def test_every_form_of_route_is_a_reference(api, write, ns, key, one):
    write(service(ns), route(ns, spec={key: [{one: backend("https")}]}))
    assert list(rows(api, ns)) == [443]


def test_an_ingress_counts_unless_its_class_is_anothers(kube, api, write, as_user, user, ns, unique):
    write(service(ns, ports=[{"name": f"p{port}", "port": port} for port in range(1, 7)]))
    annotated = ingress(ns, "annotated", 5)
    annotated["metadata"]["annotations"] = {"kubernetes.io/ingress.class": "nginx"}
    write(ingress(ns, "none", 1), ingress(ns, "named", "p2", "apisix", default=True), annotated)
    write(ingress(ns, "run", 3, edge := unique("edge")), ingress(ns, "other", 4, "nginx"))
    assert sorted(rows(api, ns)) == [1, 2]

    run = named("networking.k8s.io/v1", "IngressClass", edge) | {"spec": {"controller": f"{APISIX}/ingress"}}
    write(run)
    assert sorted(rows(api, ns)) == [1, 2, 3]
    with kube.grant(user, INPUTS, ns):
        answers(as_user, URL)
        assert sorted(rows(as_user, ns)) == [1, 2]
    kube.delete(run)
    wait_for(lambda: sorted(rows(api, ns)) == [1, 2], "the class to go")


def test_nodes_are_the_addresses_not_known_to_be_unready_sorted_and_unique(api, write, ns):
    write(
        service(ns),
        route(ns, 80),
        endpoints(ns, n3=True, n2=None, n4=False),
        endpoints(ns, "two", n1=True, n3=True),
    )
    write(endpoints(ns, "other-port", [("https", 8443)], n5=True))
    assert rows(api, ns)[80]["nodes"] == nodes(8080, 1, 2, 3)


def test_an_unnamed_port_and_an_external_name_have_nodes(api, write, ns):
    write(service(ns, ports=[{"port": 80}]), route(ns, 80), endpoints(ns, ports=[(None, 81)], n1=True))
    assert rows(api, ns)[80]["nodes"] == nodes(81, 1)
    ok(api.delete(f"/v1/services/{ns}/httpbin"))
    write(service(ns, type="ExternalName", externalName="httpbin.example"))
    assert rows(api, ns)[80]["nodes"] == [{"host": "httpbin.example", "port": 80, "weight": 100}]


def test_a_malformed_setting_is_named_and_inherited(api, write, ns):
    levels = [{"port": "80"}, 7, {"port": 80, "timeout": 5, "scheme": "grpc"}]
    write(service(ns), upstream(ns, timeout="5s", retries="many", portLevelSettings=levels))
    junk = [backend([80]), backend(None), backend(9), {"serviceName": {}}, "text", backend(80)]
    write(route(ns, spec={"http": [{"backends": junk}, None], "tcp": 5}))
    [row] = rows(api, ns).values()
    assert settings(row) == DEFAULTS | {"scheme": "grpc", "timeout": every("5s")}
    assert [warning.removeprefix("ApisixUpstream httpbin: spec.") for warning in row["warnings"]] == [
        "retries is malformed",
        "portLevelSettings[0] has no port number",
        "portLevelSettings[1] has no port number",
        "portLevelSettings[2].timeout is malformed",
    ]
    assert row["metadata"]["state"]["error"]


def test_a_watch_follows_each_input(kube, drover, api, write, ns):
    name = f"{ns}_httpbin_80"
    with subscribe(drover) as socket:
        socket.watch(TYPE, namespace=ns)
        write(service(ns), endpoints(ns, n1=True), upstream(ns, retries=2))
        assert rows(api, ns) == {}
        kube.create(route(ns, 80))
        assert socket.expect("create", name)["data"]["retries"] == 2

        kube.create(route(ns, "http", name="second"))
        kube.patch(service(ns), {"metadata": {"labels": {"changes": "nothing"}}})
        kube.patch(upstream(ns), {"spec": {"retries": 3}})
        assert socket.expect("change", name)["data"]["retries"] == 3
        kube.patch(endpoints(ns), {"endpoints": endpoints(ns, n2=True)["endpoints"]})
        assert socket.expect("change", name)["data"]["nodes"] == nodes(8080, 2)

        kube.delete(route(ns))
        kube.delete(upstream(ns))
        reset = socket.expect("change", name)["data"]
        assert (settings(reset), reset["nodes"]) == (DEFAULTS, nodes(8080, 2))

        kube.patch(route(ns, name="second"), {"spec": route(ns, 443)["spec"]})
        assert outline(socket.take(2)) == [f"remove {name}", f"create {ns}_httpbin_443"]
        kube.patch(service(ns), {"spec": {"ports": [{"port": 80}]}})
        socket.expect("remove", f"{ns}_httpbin_443")


def test_it_is_queried_counted_and_read_only(api, write, drover, ns):
    with subscribe(drover) as socket:
        socket.watch("count")
        write(service(ns), route(ns, 80, 443), endpoints(ns, ports=[("http", 8080)], n1=True))
        counted = {"count": 2, "states": {"in-progress": 1}, "transitioning": 1}
        assert ok(api.get("/v1/counts/count"))["counts"][TYPE]["namespaces"][ns] == counted
        socket.until(lambda frame: ns in frame["data"]["counts"].get(TYPE, {}).get("namespaces", ()))
    page = ok(api.get(f"{URL}?filter=metadata.namespace={ns}&sort=-port&pagesize=1"))
    assert (page["count"], [row["port"] for row in page["data"]]) == (2, [443])
    row = page["data"][0]["links"]["self"]
    for method, url in ("POST", URL), ("PUT", row), ("PATCH", row), ("DELETE", row):
        refused(api.request(method, url, json={}), 405)


def test_a_caller_gets_rows_only_where_they_may_list_every_input(
    kube, drover, write, as_user, user, ns, unique
):
    partly = kube.namespace(unique("ns"))["metadata"]["name"]
    for namespace in ns, partly:
        write(service(namespace), route(namespace, 80))
    kube.grant(user, INPUTS[1:], partly)
    kube.grant(user, [rule("get list", "services", names=["httpbin"])], partly)
    shown(drover, "service", user)
    assert as_user.get(URL).status_code == as_user.get(f"/v1/schemas/{TYPE}").status_code == 404
    assert TYPE not in ok(as_user.get("/v1/counts/count"))["counts"]

    grant = kube.grant(user, INPUTS, ns)
    shown(drover, TYPE, user)
    assert list(ok(as_user.get("/v1/counts/count"))["counts"][TYPE]["namespaces"]) == [ns]
    assert [row["id"] for row in ok(as_user.get(URL))["data"]] == [f"{ns}/{ns}_httpbin_80"]
    refused(as_user.get(f"{URL}/{partly}/{partly}_httpbin_80"), 404)
    with subscribe(drover, user) as socket:
        socket.watch(TYPE)
        write(upstream(partly, retries=1), upstream(ns, retries=2))
        socket.expect("change", f"{ns}_httpbin_80")
        grant.revoke()
        assert "too old" in socket.failure()
