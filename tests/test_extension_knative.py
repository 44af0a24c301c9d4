"""knative.destination: `resolve`, and `invoke` through the API server's real service proxy."""

import asyncio
import base64
import json
import uuid

import pytest

from bench.rig.kube import rule
from bench.rig.objects import named, node
from bench.rig.waiting import wait_for
from gateway.access.identity import Identity
from gateway.clusters.connection import Connection
from gateway.extensions.host.caller import AsCaller
from gateway.extensions.interface import ApiError, Request, Resource
from gateway.extensions.knative import invocation
from gateway.extensions.knative.invocation import MAX_ANSWER_BYTES
from gateway.kube.kubeconfig import from_file
from tests.island import POD_NETWORK, POD_PORT, island
from tests.people import ok, refused
from tests.sockets import shown

URL = "/v1/knative.destinations"
VERSIONS = {
    "Service": "serving.knative.dev/v1",
    "Revision": "serving.knative.dev/v1",
    "Broker": "eventing.knative.dev/v1",
    "Channel": "messaging.knative.dev/v1",
}
PODS = ["plain", "order-1-private", "activator-service", "broker-ingress", "imc-dispatcher"]
DOMAIN = "svc.cluster.local"
EVENT = {"type": "order.placed", "source": "/shop"}


def serve(kube, namespace, name, labels=None):
    """A Service with one ready Pod, whose address tells which Service was reached."""
    address = f"{POD_NETWORK}.{10 + PODS.index(name)}"
    status = {
        "podIP": address,
        "podIPs": [{"ip": address}],
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    pod = {
        "spec": {"nodeName": "worker", "containers": [{"name": "main", "image": "image"}]},
        "status": status,
    }
    kube.create(named("v1", "Pod", name, namespace, labels={"app": name}) | pod)
    spec = {"selector": {"app": name}, "ports": [{"port": 80, "targetPort": POD_PORT}]}
    kube.create(named("v1", "Service", name, namespace, labels=labels) | {"spec": spec})
    return f"/api/v1/namespaces/{namespace}/services/{name}:80/proxy/"


def knative(kube, kind, name, url=None, **status):
    kube.create(named(VERSIONS[kind], kind, name, "default") | {"status": status | {"address": {"url": url}}})


def external(kube, name, target):
    kube.create(
        named("v1", "Service", name, "default") | {"spec": {"type": "ExternalName", "externalName": target}}
    )
    return f"http://{name}.default.{DOMAIN}"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with island(tmp_path_factory.mktemp("knative")) as running:
        kube = running.kube
        with running.drover.client() as api:
            assert api.post(f"{URL}?action=resolve").status_code == 404
        for kind, version in VERSIONS.items():
            kube.crd(version.partition("/")[0], kind)
        kube.create(node("worker"))
        kube.namespace("knative-serving")
        kube.namespace("knative-eventing")
        private = {
            "serving.knative.dev/revision": "order-1",
            "networking.internal.knative.dev/serviceType": "Private",
        }
        proxies = [
            serve(kube, "default", "plain"),
            serve(kube, "default", "order-1-private", private),
            serve(kube, "knative-serving", "activator-service"),
            serve(kube, "knative-eventing", "broker-ingress"),
            serve(kube, "knative-eventing", "imc-dispatcher"),
        ]
        unbacked = {"ports": [{"port": 80}], "selector": {"app": "none"}}
        kube.create(named("v1", "Service", "empty", "default") | {"spec": unbacked})
        router = f"kourier-internal.kourier-system.{DOMAIN}"
        shares = [{"revisionName": "order-1", "percent": 100}, {"revisionName": "order-2", "percent": 0}]
        knative(kube, "Service", "order", external(kube, "order", router), traffic=shares)
        knative(
            kube,
            "Service",
            "split",
            external(kube, "split", router),
            traffic=[s | {"percent": 50} for s in shares],
        )
        knative(kube, "Service", "unrouted", f"http://unrouted.default.{DOMAIN}")
        knative(kube, "Revision", "order-1", actualReplicas=2)
        knative(kube, "Revision", "order-2", actualReplicas=0)
        knative(kube, "Revision", "bare", actualReplicas=1)
        knative(
            kube,
            "Channel",
            "orders",
            external(kube, "orders-kn-channel", f"imc-dispatcher.knative-eventing.{DOMAIN}"),
        )
        knative(
            kube, "Channel", "kafka", external(kube, "kafka-kn-channel", f"kafka.knative-eventing.{DOMAIN}")
        )
        ingress = f"http://broker-ingress.knative-eventing.{DOMAIN}/default/mybroker"
        knative(kube, "Broker", "mybroker", ingress)
        knative(kube, "Broker", "guarded", addresses=[{"url": ingress, "audience": "brokers"}])
        knative(kube, "Broker", "root", "http://h")
        knative(kube, "Broker", "deep", "http://h/shop/b")
        both = [{"name": "https", "url": "https://first"}, {"name": "http", "url": "http://second"}]
        knative(kube, "Broker", "both", "http://old", addresses=both)
        knative(kube, "Broker", "new")
        knative(kube, "Broker", "hostless", "http:///path")
        knative(kube, "Broker", "lookalike", "http://plain.default.svc.example.com")
        for path in proxies:
            wait_for(lambda path=path: kube.http.get(path).is_success, path)
        shown(running.drover, "messaging.knative.dev.channel")
        yield running


@pytest.fixture(scope="module")
def api(cluster):
    with cluster.drover.client() as client:
        yield client


def to(target, uri=None, more=None, **ref):
    """`target` is Kind/name, or the name of a core Service."""
    kind, _, name = target.rpartition("/")
    ref = {"apiVersion": VERSIONS.get(kind, "v1"), "kind": kind or "Service", "name": name, **ref}
    return {"namespace": "default", "destination": {"ref": ref, "uri": uri, **(more or {})}}


def operation(rest, **more):
    return {"namespace": "default", "operation": f"knative:{rest}", **more}


def call(client, action, body, **options):
    return client.post(f"{URL}?action={action}", json=body, **options)


def received(client, body, **options):
    """What the Pod got, with the name of its Service."""
    seen = json.loads(ok(call(client, "invoke", body, **options))["body"])
    return seen | {"service": PODS[int(seen["pod"].rpartition(".")[2]) - 10]}


def test_the_collection_is_empty_and_offers_its_actions_with_their_schemas(api):
    collection, schema = ok(api.get(URL)), ok(api.get("/v1/schemas/knative.destination"))
    assert (collection["data"], sorted(collection["actions"])) == ([], ["invoke", "resolve"])
    assert (
        "event"
        in ok(api.get(f"/v1/schemas/{schema['collectionActions']['invoke']['input']}"))["resourceFields"]
    )


@pytest.mark.parametrize(
    ("body", "url"),
    [
        (to("plain"), f"http://plain.default.{DOMAIN}"),
        (to("plain", more={"CACerts": "PEM"}), f"https://plain.default.{DOMAIN}"),
        (to("plain") | {"clusterDomain": "corp.test"}, "http://plain.default.svc.corp.test"),
        (
            to("imc-dispatcher", namespace="knative-eventing"),
            f"http://imc-dispatcher.knative-eventing.{DOMAIN}",
        ),
        (to("Revision/order-1"), f"http://order-1.default.{DOMAIN}"),
        (to("Broker/both"), "https://first"),
        (to("Broker/both", address="http"), "http://second"),
        (to("Broker/root", "/init"), "http://h/init"),
        (to("Broker/deep", "x"), "http://h/shop/x"),
        (to("Broker/deep", "a//b"), "http://h/shop/a//b"),
        (to("Broker/deep", "../a/./b"), "http://h/a/b"),
        (to("Broker/deep", "?a=1"), "http://h/shop/b?a=1"),
        ({"destination": {"uri": "https://example.com/a?b"}}, "https://example.com/a?b"),
        (
            operation("services.v1.serving.knative.dev/[default]/order/init"),
            f"http://order.default.{DOMAIN}/init",
        ),
        (operation("brokers.v1.eventing.knative.dev/root?asCloudEvent=true"), "http://h"),
        (operation("brokers.v1.eventing.knative.dev/default/root/a/b", namespace="other"), "http://h/a/b"),
        (operation("services.v1/default/plain/a", path="b"), f"http://plain.default.{DOMAIN}/b"),
    ],
)
def test_a_destination_resolves(api, body, url):
    assert ok(call(api, "resolve", body))["url"] == url


@pytest.mark.parametrize("action", ["resolve", "invoke"])
@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({}, "MissingRequired"),
        ({"destination": {}}, "MissingRequired"),
        *[(to("plain", **{field: ""}), "MissingRequired") for field in ("apiVersion", "kind", "name")],
        *[(to("plain", uri), "InvalidFormat") for uri in ("http://h/a", "//h/a", "a:b", "/a\n", "/" * 9000)],
        *[({"destination": {"uri": uri}}, "InvalidFormat") for uri in ("/a", "//h", "http://", "http://[")],
        *[
            (operation(rest), "InvalidFormat")
            for rest in ("", "services/a", "services.v1/a/", "services.v1/a?b")
        ],
        (operation("services.v1/plain") | to("plain"), "InvalidFormat"),
        (to("plain", namespace="a/b"), "InvalidFormat"),
        ({"destination": "plain"}, "InvalidFormat"),
        (to("Sink/a"), "InvalidReference"),
        (operation("sinks.v1.eventing.knative.dev/a"), "InvalidReference"),
        (to("Broker/both", address="grpc"), "InvalidReference"),
        (to("Broker/new"), "InvalidState"),
        (to("Broker/hostless"), "InvalidState"),
    ],
)
def test_a_destination_that_does_not_resolve_is_refused(api, action, body, code):
    refused(call(api, action, body), 422, code)


def test_a_service_gets_the_method_path_and_data_and_nothing_of_the_callers(api):
    body = to("plain", "/a b/é%2F?q=1#part") | {"method": "PUT", "data": {"id": 7, "note": None}}
    seen = received(api, body, headers={"Cookie": "a=b", "X-Own": "1"})
    assert (seen["service"], seen["method"], seen["path"]) == ("plain", "PUT", "/a%20b/%C3%A9/?q=1")
    assert (json.loads(seen["body"]), seen["headers"]["content-type"]) == (body["data"], "application/json")
    assert not [
        name for name in seen["headers"] if name.startswith(("auth", "imperson", "cookie", "x-own", "ce-"))
    ]


@pytest.mark.parametrize(
    ("body", "service", "path"),
    [
        (to("Broker/mybroker"), "broker-ingress", "/default/mybroker"),
        (operation("services.v1.serving.knative.dev/[default]/order/init"), "order-1-private", "/init"),
        (to("Revision/order-1"), "order-1-private", "/"),
        (to("Channel/orders"), "imc-dispatcher", "/default/orders"),
    ],
)
def test_each_kind_is_reached_behind_its_address(api, body, service, path):
    seen = received(api, body)
    assert (seen["service"], seen["method"], seen["path"]) == (service, "POST", path)


def test_a_revision_at_zero_is_reached_through_the_activator(api):
    seen = received(api, to("Revision/order-2"))
    asked = [seen["headers"][f"knative-serving-{name}"] for name in ("namespace", "revision")]
    assert (seen["service"], asked) == ("activator-service", ["default", "order-2"])


def test_traffic_is_shared_by_percent(api):
    def reached(name, times):
        return {received(api, to(f"Service/{name}"))["service"] for _ in range(times)}

    assert reached("order", 10) == {"order-1-private"}
    assert reached("split", 30) == {"order-1-private", "activator-service"}


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({"destination": {"uri": f"http://plain.default.{DOMAIN}"}}, "InvalidReference"),
        (to("Broker/root"), "InvalidReference"),
        (to("Broker/lookalike"), "InvalidReference"),
        *[(to("plain", uri), "InvalidReference") for uri in ("/a/../b", "/%2e%2e/b", "/a%2F..%2Fb")],
        (to("order"), "InvalidState"),
        (to("Channel/kafka"), "InvalidState"),
        (to("Broker/guarded"), "InvalidState"),
        (to("Service/unrouted"), "InvalidState"),
        (to("Revision/bare"), "InvalidState"),
        (to("plain") | {"method": "CONNECT"}, "InvalidFormat"),
        (to("plain") | {"method": "PUT", "event": EVENT}, "InvalidFormat"),
        (to("plain") | {"asCloudEvent": True}, "MissingRequired"),
        (to("plain") | {"event": {"type": "t"}}, "MissingRequired"),
        *[
            (to("plain") | {"event": EVENT | odd, "data": {}}, "InvalidFormat")
            for odd in (
                {"Upper": "x"},
                {"nested": {}},
                {"specversion": "0.3"},
                {"datacontenttype": "a/b\r\nc: d"},
                {"datacontenttype": "text/plain"},
                {"subject": "x" * 40_000},
            )
        ],
    ],
)
def test_what_cannot_be_invoked_is_refused(api, body, code):
    refused(call(api, "invoke", body), 422, code)


def test_an_event_is_sent_in_binary_mode(api):
    event = EVENT | {"subject": "café 1", "quoted": '"5%"', "tries": 2, "urgent": True}
    body = operation(
        "brokers.v1.eventing.knative.dev/mybroker?asCloudEvent=true", event=event, data={"id": 7}
    )
    seen = received(api, body)
    sent = {name[3:]: value for name, value in seen["headers"].items() if name.startswith("ce-")}
    assert uuid.UUID(sent.pop("id"))
    spelled = {"subject": "caf%C3%A9%201", "quoted": "%225%25%22", "tries": "2", "urgent": "true"}
    assert sent == EVENT | spelled | {"specversion": "1.0"}
    assert (seen["headers"]["content-type"], seen["body"]) == ("application/json", '{"id":7}')
    assert "ce-type" not in received(api, body | {"asCloudEvent": False})["headers"]

    text = received(
        api, to("plain") | {"event": EVENT | {"id": "1", "datacontenttype": "text/plain"}, "data": "é"}
    )
    assert (text["headers"]["ce-id"], text["headers"]["content-type"], text["body"]) == (
        "1",
        "text/plain",
        "é",
    )


@pytest.mark.parametrize(("status", "delivered"), [(202, True), (302, False), (401, False), (503, False)])
def test_the_targets_answer_is_given_as_it_is(api, status, delivered):
    answer = ok(call(api, "invoke", to("plain", f"/?status={status}") | {"event": EVENT}))
    assert (answer["status"], answer["delivered"]) == (status, delivered)
    assert answer["headers"]["content-type"] == "application/json"


def test_an_answer_is_cut_at_its_limit_and_may_be_binary(api):
    for size in MAX_ANSWER_BYTES, MAX_ANSWER_BYTES + 1:
        answer = ok(call(api, "invoke", to("plain", f"/?size={size}")))
        assert (len(answer["body"]), answer["truncated"]) == (MAX_ANSWER_BYTES, size > MAX_ANSWER_BYTES)
    binary = ok(call(api, "invoke", to("plain", "/?size=2&byte=255")))
    assert (binary["bodyEncoding"], base64.b64decode(binary["body"])) == ("base64", b"\xff\xff")


def test_a_target_that_takes_too_long_is_given_up(cluster, monkeypatch):
    async def invoke():
        connection = Connection(from_file(cluster.kubeconfig), attached=True)
        caller, kinds = (
            AsCaller(connection, Identity("admin", ())),
            [Resource("", "v1", "Service", "services", True)],
        )
        try:
            await invocation.invoke(Request(caller, to("plain", "/?delay=20"), {}, kinds, None))
        finally:
            await connection.client.close()

    monkeypatch.setattr(invocation, "INVOKE_SECONDS", 0.2)
    with pytest.raises(ApiError, match="default/plain did not finish") as raised:
        asyncio.run(invoke())
    assert raised.value.status == 504


def test_the_api_servers_own_refusals_are_errors(api):
    refused(call(api, "resolve", to("absent")), 404)
    wait_for(lambda: call(api, "invoke", to("empty")).status_code != 404, "its empty endpoints")
    assert "no endpoints" in refused(call(api, "invoke", to("empty")), 503)["message"]


def test_the_caller_needs_the_ref_and_the_proxy_in_the_namespace_sent_to(cluster, user):
    body = to("Broker/mybroker")
    with cluster.drover.client(user) as client:
        refused(call(client, "resolve", body), 403)
        rules = [rule("get", "brokers", "eventing.knative.dev"), rule("create", "services/proxy")]
        cluster.kube.grant(user, rules, "default")
        wait_for(lambda: call(client, "resolve", body).is_success, "the right to the ref")
        assert "services/proxy" in refused(call(client, "invoke", body), 403)["message"]
        cluster.kube.grant(user, rules[1:], "knative-eventing")
        wait_for(lambda: call(client, "invoke", body).is_success, "the right to the proxy")
