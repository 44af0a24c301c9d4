"""What the proxy sends, what it returns, and how its streams flow and end.

`drover` has TLS and a direct line to the API server. `edge` has plain HTTP, and reaches it through a Front.
"""

import asyncio
import base64
import gzip
import json
import posixpath
import socket
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import unquote

import httpx
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosedError, InvalidStatus

from bench.rig.kube import rule, service_account
from bench.rig.kubelet import Kubelet
from bench.rig.objects import named
from bench.rig.servers import Drover
from bench.rig.waiting import wait_for
from gateway.errors import ApiError
from gateway.proxy.messages import relocated, request_target
from gateway.server import DRAIN_SECONDS
from tests.proxy_rig import PREFIX, WORKLOAD, Front, body_of, fronted, kubeconfig, pump, second_cluster

LOCAL = "/k8s/clusters/local"
WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
SPDY = "Connection: Upgrade", "Upgrade: SPDY/3.1"
WEBSOCKET = (
    *("Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Protocol: v4.channel.k8s.io"),
    *("Sec-WebSocket-Version: 13", f"Sec-WebSocket-Key: {'A' * 22}=="),
)
SWITCH = "101 Switching Protocols", *SPDY
# Far more than the buffers of every socket on the way.
FLOOD = 128 << 20


@pytest.fixture(scope="module")
def kubelet(kube):
    with Kubelet(kube) as running:
        yield running


@pytest.fixture(scope="module")
def namespace(kube, unique):
    return kube.namespace(unique("ns"))["metadata"]["name"]


@pytest.fixture
def pod(kubelet, namespace, unique):
    return kubelet.run(namespace, unique("pod"))


@pytest.fixture(scope="module")
def front(plane, kube, unique, tmp_path_factory):
    with fronted(plane, kube, tmp_path_factory.mktemp("front"), unique("drover")) as running:
        yield running


@pytest.fixture(scope="module")
def clear_front(plane):
    """Without TLS. `edge` has it attached."""
    with Front(plane, None) as running:
        yield running


@pytest.fixture(scope="module")
def edge(front, clear_front, tmp_path_factory):
    directory = tmp_path_factory.mktemp("edge")
    cluster = {"server": f"http://127.0.0.1:{clear_front.port}{PREFIX}"}
    (directory / "clear").write_text(json.dumps(kubeconfig(cluster, "")))
    with Drover(front.kubeconfig, directory / "data", args=[f"--attach={directory}/clear"]) as server:
        yield server
    assert "Traceback" not in server.log and "ASGI" not in server.log, server.log


@pytest.fixture(scope="module")
def plain(edge):
    with edge.client() as client:
        yield client


@pytest.fixture(params=["drover", "edge"])
def either(request):
    return request.getfixturevalue(request.param)


@contextmanager
def raw(server, start, *headers, body=b"", token=None):
    """Sends a request exactly as written, and gives the socket and a file to read from."""
    with ExitStack() as stack:
        sock = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 120))
        if server.tls:
            sock = stack.enter_context(server.ssl.wrap_socket(sock, server_hostname="127.0.0.1"))
        own = f"Host: 127.0.0.1:{server.port}", f"Authorization: Bearer {token or server.token}"
        # A refusal may close the connection before all is sent.
        with suppress(ConnectionError):
            sock.sendall("\r\n".join([f"{start} HTTP/1.1", *own, *headers, "", ""]).encode() + body)
        yield sock, stack.enter_context(sock.makefile("rb"))


def status_of(reply):
    """Reads a reply's head."""
    status = int(reply.readline().split()[1])
    while reply.readline().strip():
        pass
    return status


def stalled(count):
    """Waits for `count` to stop growing, and gives it."""
    history = []

    def level():
        history.append(count())
        return len(history) > 5 and history[-6] == history[-1] and history[-1]

    return wait_for(level, "the stream to stall", interval=0.06)


def session(server):
    """The headers of a browser that has logged in."""
    login = {
        "type": "localProvider",
        "username": "admin",
        "password": server.password,
        "responseType": "cookie",
    }
    with server.anonymous() as client:
        cookie = client.post("/v1-public/login", json=login).raise_for_status().cookies["R_SESS"]
    return {"Cookie": f"R_SESS={cookie}; CSRF=c5rf", "Origin": server.url}


def attached(client):
    clusters = client.get("/v1/management.cattle.io.clusters").json()["data"]
    return next(f"/k8s/clusters/{each['id']}" for each in clusters if each["spec"]["displayName"] == "it")


def account_token(kube, namespace, name):
    kube.create(named("v1", "ServiceAccount", name, namespace))
    return kube.token(namespace, name)


def who(client, headers=None):
    return client.post(WHO_AM_I, json={}, headers=headers).raise_for_status().json()["status"]["userInfo"]


# Identity


@pytest.mark.parametrize("path", ["/version", "/api/v1/pods", f"{LOCAL}/apis", f"{LOCAL}/healthz"])
def test_no_credential_gets_a_kubernetes_401(drover, path):
    with drover.anonymous() as client:
        reply = client.get(path)
    assert (reply.status_code, reply.json()["kind"], reply.json()["reason"]) == (
        401,
        "Status",
        "Unauthorized",
    )


def test_drovers_tokens_cookies_and_forwarded_headers_stay_with_drover(edge, front, plain):
    path = front.script("private", "204 No Content")
    browser = session(edge)
    claims = dict.fromkeys(
        ["X-Remote-User", "X-Remote-Extra-Scope", "X-Forwarded-For", "X-Real-IP", "Forwarded", "X-Hop"],
        "claim",
    )
    headers = browser | claims | {"X-API-CSRF": "c5rf", "X-API-Key": "the workload's", "Connection": "X-Hop"}
    query = "?a=%2f+b&CSRF=c5rf&%43SRF=c5rf&a"
    assert plain.post(path + query, headers=headers).status_code == 204
    with edge.anonymous() as client:
        assert client.post(path + query, headers=headers).status_code == 204
    for seen in front.seen(path):
        assert seen.target == f"{PREFIX}{path}?a=%2f+b&a"
        assert seen.headers["authorization"] == f"Bearer {front.token}"
        assert seen.headers["impersonate-user"] == who(plain)["username"]
        assert (seen.headers["x-forwarded-for"], seen.headers["x-api-key"]) == ("127.0.0.1", "the workload's")
        assert not any(
            text in seen.head.decode() for text in (edge.token, "R_SESS", "c5rf", "claim", "Proxy-")
        )


def test_naming_headers_in_connection_does_not_change_the_identity(either, user):
    hops = {"Connection": "Authorization, Impersonate-User, Impersonate-Group"}
    with either.client() as admin, either.client(user, ["team"]) as other:
        assert who(admin, hops) == who(admin)
        assert who(other, hops) == {"username": user, "groups": ["team", "system:authenticated"]}


def test_a_kubernetes_token_acts_as_itself_and_impersonates_only_if_allowed(
    drover, kube, namespace, user, unique
):
    name = unique("robot")
    with drover.anonymous({"Authorization": f"Bearer {account_token(kube, namespace, name)}"}) as client:
        assert who(client)["username"] == f"system:serviceaccount:{namespace}:{name}"
        refusal = client.get("/api", headers={"Impersonate-User": unique("other")})
        assert (refusal.status_code, refusal.json()["reason"]) == (403, "Forbidden")
        with kube.grant(service_account(namespace, name), [rule("impersonate", "users", names=[user])]):
            asked = {"Impersonate-User": user}
            wait_for(lambda: client.get("/api", headers=asked).is_success, "the grant")
            assert who(client, asked)["username"] == user
            assert (
                client.get("/api", headers=asked | {"Impersonate-Group": "system:masters"}).status_code == 403
            )


def test_a_token_in_a_subprotocol_is_neither_believed_nor_forwarded(edge, front, pod, user):
    offer = "base64url.bearer.authorization.k8s.io." + base64.urlsafe_b64encode(front.token.encode()).decode()
    options = {"subprotocols": [offer.rstrip("="), "v4.channel.k8s.io"]}
    path = f"{pod.path}/exec?command=hostname&stdout=1"
    for credential, status in ({"additional_headers": {}}, 401), ({"user": user}, 403):
        with pytest.raises(InvalidStatus) as refusal:
            edge.websocket(path, **options, **credential)
        assert refusal.value.response.status_code == status
    [seen] = front.seen(path)
    assert seen.headers["sec-websocket-protocol"] == "v4.channel.k8s.io"


# Paths and redirects


@pytest.mark.parametrize(
    "path", ["/../x", "/api/%2e%2E/x", "/api/..%2f..%2fx", "/api%5c..%5cx", "/api/..;/x", "/."]
)
def test_a_path_cannot_climb_out_of_the_servers_prefix(edge, path):
    with raw(edge, f"GET {LOCAL}{path}") as (_, reply):
        assert status_of(reply) == 400


@pytest.mark.parametrize("path", ["//other.test/x", "/@other.test", f"{WORKLOAD}/odd//a%2Fb/%25..x/"])
def test_an_odd_path_arrives_as_written_under_the_prefix(edge, front, path):
    front.script("odd", "204 No Content")
    with raw(edge, f"GET {LOCAL}{path}") as (_, reply):
        assert status_of(reply) < 500
    assert [seen.target for seen in front.seen(path)] == [PREFIX + path]


PIECES = st.lists(
    st.sampled_from(["/", ".", "..", "%2e", "%2F", "\\", "a", "?", "#", ":", "@", "[", "https:", "k8s"])
)


@given(PIECES.map("".join))
def test_no_accepted_path_or_location_resolves_outside_its_root(text):
    def inside(path):
        return f"{posixpath.normpath('/root' + unquote(path).replace(chr(92), '/'))}/".startswith("/root/")

    with suppress(ApiError):
        assert inside(request_target(f"/{text}", ""))
    if (path := relocated(text, "https://k8s/a", "/api/x")) is not None:
        assert path.startswith("/") and inside(path.partition("#")[0].partition("?")[0])


@pytest.mark.parametrize("root", ["", LOCAL])
def test_the_api_servers_redirects_keep_the_caller_on_drover(either, root):
    with either.client() as client:
        stale = client.get(f"{root}/openapi/v3/apis/policy/v1?hash=STALE")
        assert stale.headers["location"].startswith(f"{either.url}{root}/openapi/v3/apis/policy/v1?hash=")
        assert client.get(stale.headers["location"]).json()["openapi"] == "3.0.0"


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("login?next=%2F#top", f"{WORKLOAD}/login?next=%2F#top"),
        (f"{PREFIX}/api/", "/api/"),
        (f"{WORKLOAD}/?a=b", f"{WORKLOAD}/?a=b"),
        ("https://127.0.0.1:{port}" + f"{PREFIX}/api", "/api"),
        ("../" * 20 + "v3/tokens", "/v3/tokens"),
        ("/%2e%2e/%2e%2e/v3/tokens", None),
        ("https://elsewhere.test/", None),
        ("//elsewhere.test/", None),
        ("javascript:void(0)", None),
    ],
)
def test_a_workloads_redirect_stays_in_its_cluster_or_is_refused(edge, front, plain, location, expected):
    reply = plain.get(
        LOCAL + front.script("moved", "302 Found", f"Location: {location.format(port=front.port)}")
    )
    assert reply.status_code == (302 if expected else 502)
    assert reply.headers.get("location") == (expected and edge.url + LOCAL + expected)


# Replies and bodies


def test_a_workloads_page_is_sandboxed_and_has_no_say_over_drovers_origin(front, plain):
    denied = [
        "Set-Cookie",
        "Access-Control-Allow-Origin",
        "Clear-Site-Data",
        "Service-Worker-Allowed",
        "Alt-Svc",
    ]
    overridden = ["X-Content-Type-Options", "X-API-Cattle-Auth", "Date"]
    kept = "Content-Type: text/html", "Content-Encoding: gzip", "Warning: one", "Warning: two"
    head = [f"{name}: tenant" for name in denied + overridden]
    reply = plain.get(front.script("page", "200 OK", *head, *kept, body=gzip.compress(b"<script></script>")))
    assert (reply.text, reply.headers["content-encoding"]) == ("<script></script>", "gzip")
    assert "tenant" not in str(reply.headers.raw)
    assert reply.headers.get_list("warning") == ["one", "two"]
    assert reply.headers["content-security-policy"] == "sandbox"
    assert (reply.headers["x-content-type-options"], reply.headers["x-api-cattle-auth"]) == (
        "nosniff",
        "true",
    )


@pytest.mark.parametrize(
    ("head", "status"),
    [
        (["401 Unauthorized"], 401),
        (["304 Not Modified", "Content-Length: 9"], 304),
        (["999 Unheard Of"], 502),
        (["200 OK", "X-Note: a\x01b"], 502),
        (SWITCH, 502),
        (["nonsense"], 503),
    ],
)
def test_an_unusual_reply_is_passed_on_or_named(front, plain, head, status):
    assert plain.get(front.script("unusual", *head)).status_code == status


@pytest.mark.parametrize("framing", ["Content-Length: 100", "Transfer-Encoding: chunked"])
def test_a_broken_body_is_not_passed_off_as_complete(front, plain, framing):
    with pytest.raises(httpx.RemoteProtocolError, match="without sending complete message body"):
        plain.get(front.script("broken", "200 OK", framing, body=b"4\r\nhalf\r\n"))


def test_head_gives_the_length_and_no_body(front, plain):
    reply = plain.head(front.script("head", "200 OK", "Content-Length: 7"))
    assert (reply.status_code, reply.headers["content-length"], reply.content) == (200, "7", b"")


def test_every_warning_of_the_api_server_arrives(api, namespace):
    fields = {f"f{number}": 1 for number in range(100)}
    manifest = named("v1", "ConfigMap", "warned") | fields
    reply = api.post(f"/api/v1/namespaces/{namespace}/configmaps?dryRun=All", json=manifest)
    assert (reply.status_code, len(reply.headers.get_list("warning"))) == (201, 100)


@pytest.mark.parametrize(
    "framing", [bytes, lambda body: iter([body[:10], body[10:]])], ids=["sized", "chunked"]
)
def test_the_cluster_decides_how_large_a_body_may_be(api, kube, namespace, unique, framing):
    def create(size):
        secret = named("v1", "Secret", unique(), namespace) | {"data": {"release": "QUFB" * (size // 4)}}
        return secret, api.post(
            f"/api/v1/namespaces/{namespace}/secrets", content=framing(json.dumps(secret).encode())
        )

    secret, reply = create(1_200_000)
    assert reply.status_code == 201
    assert kube.get(secret)["data"] == secret["data"]
    kube.delete(secret)
    assert create(3_200_000)[1].json()["reason"] == "RequestEntityTooLarge"


def test_an_offer_of_another_protocol_is_ignored_and_the_body_kept(edge, front):
    offer = "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk"
    with raw(edge, f"POST {WHO_AM_I}?h2c", *offer, "Content-Length: 2", body=b"{}") as (_, reply):
        assert status_of(reply) == 201
    [seen] = front.seen("?h2c")
    assert not {"upgrade", "http2-settings"} & seen.headers.keys()


@pytest.mark.parametrize(
    ("start", "headers", "body", "status"),
    [
        ("CONNECT /api", [], b"", 405),
        ("TRACE /api", [], b"", 405),
        ("POST /api", [*SPDY, "Content-Length: 2"], b"{}", 400),
        ("GET /api", ["X-Long: " + "a" * 600_000], b"", 400),
        (f"POST {WHO_AM_I}", ["Transfer-Encoding: chunked"], b"0\r\n" + b"Trailer: value\r\n" * 40_000, 400),
    ],
    ids=["connect", "trace", "upgrade with a body", "endless head", "endless trailers"],
)
def test_a_request_that_cannot_be_relayed_is_refused(edge, start, headers, body, status):
    with raw(edge, start, *headers, body=body) as (_, reply):
        assert status_of(reply) == status


# Streams


def test_a_quiet_watch_has_its_headers_at_once_and_then_each_event(either, kube, ns):
    with either.client() as client, client.stream("GET", f"/api/v1/namespaces/{ns}/secrets?watch=1") as watch:
        events = watch.iter_lines()
        for name in "one", "two":
            kube.create(named("v1", "Secret", name, ns))
            assert json.loads(next(events))["object"]["metadata"]["name"] == name


def test_an_upload_is_streamed_and_waits_for_a_slow_cluster(edge, front):
    arrived, go_on, sent = threading.Event(), threading.Event(), [0]

    async def slow(request):
        size = 0
        async for piece in body_of(request):
            size += len(piece)
            arrived.set()
            while not go_on.is_set():
                await asyncio.sleep(0.01)
        request.answer("200 OK" if size == FLOOD else "400 Bad Request", "Connection: close")

    def upload():
        for _ in range(FLOOD >> 20):
            sock.sendall(bytes(1 << 20))
            sent[0] += 1 << 20

    front.scripts["slow"] = slow
    with raw(edge, f"PUT {WORKLOAD}/slow", f"Content-Length: {FLOOD}") as (sock, reply):
        threading.Thread(target=upload).start()
        assert arrived.wait(30)
        assert stalled(lambda: sent[0]) < FLOOD * 0.75
        go_on.set()
        assert status_of(reply) == 200


def test_a_stalled_log_holds_back_the_kubelet_and_nobody_else(drover, api, pod):
    pod.log(*["x" * (1 << 16)] * (FLOOD >> 16))
    with raw(drover, f"GET {pod.path}/log"):
        assert stalled(lambda: pod.sent) < FLOOD * 0.75
        assert api.get(pod.path).status_code == 200
    wait_for(lambda: not pod.streams, "the kubelet's stream to close")


def test_a_stalled_exec_holds_back_the_kubelet_and_loses_nothing(drover, pod):
    path = f"{pod.path}/exec?stdout=1&command=head&command=-c&command={FLOOD}&command=/dev/zero"
    with drover.websocket(path, subprotocols=["v4.channel.k8s.io"], ping_interval=None) as exec_:
        assert stalled(lambda: pod.sent) < FLOOD * 0.75
        size = 0
        for message in exec_:
            size += len(message) - 1 if message[0] == 1 else 0
    assert (size, json.loads(message[1:])["status"]) == (FLOOD, "Success")


def test_a_caller_who_leaves_before_any_reply_frees_the_upstream_connection(edge, front):
    asked, freed = threading.Event(), threading.Event()

    async def silent(request):
        asked.set()
        with suppress(OSError):
            await request.reader.read()
        freed.set()

    front.scripts["silent"] = silent
    with raw(edge, f"GET {WORKLOAD}/silent"):
        assert asked.wait(30)
    assert freed.wait(30)


def test_dropped_streams_leave_no_connection_behind(drover, pod):
    def connections():
        return len(psutil.Process(drover.pid).net_connections())

    before = connections()
    for _ in range(15):
        with raw(drover, f"GET {pod.path}/log?follow=1") as (_, log):
            assert status_of(log) == 200
        with raw(drover, f"POST {pod.path}/portforward", *SPDY) as (_, tunnel):
            assert status_of(tunnel) == 101
    wait_for(lambda: not pod.streams and connections() < before + 8, "the connections to close")


# Tunnels


def test_bytes_sent_along_with_either_head_cross_the_tunnel(edge, front):
    async def echo(request):
        request.answer(*SWITCH, "Set-Cookie: tenant=1")
        request.writer.write(b"first,")
        await pump(request.reader, request.writer)

    front.scripts["echo"] = echo
    with raw(edge, f"POST {WORKLOAD}/echo", *SPDY, body=b"early,") as (sock, reply):
        assert b"tenant" not in b"".join(iter(reply.readline, b"\r\n"))
        sock.sendall(b"late")
        assert reply.read(16) == b"first,early,late"


def test_a_session_that_is_over_at_once_is_still_delivered(edge, front):
    with raw(edge, f"POST {front.script('brief', *SWITCH, body=b'bye')}", *SPDY) as (_, reply):
        assert (status_of(reply), reply.read()) == (101, b"bye")


def test_a_slow_caller_gets_all_that_the_cluster_sent_before_it_closed(drover, pod):
    """The sizes differ so that some sessions end while Drover has stopped reading them."""
    sizes = range(1 << 20, 7 << 20, 200_000)
    with ExitStack() as stack:
        path = f"{pod.path}/exec?stdout=1&command=head&command=-c&command={{}}&command=/dev/zero"
        replies = [stack.enter_context(raw(drover, f"GET {path.format(n)}", *WEBSOCKET))[1] for n in sizes]
        stalled(lambda: pod.sent)
        assert [b'"status": "Success"' in reply.read()[-100:] for reply in replies] == [True] * len(sizes)


def test_the_cluster_gets_all_that_the_caller_sent_and_then_its_end(edge, front):
    received = []

    async def count(request):
        request.answer(*SWITCH)
        received.append(len(await request.reader.read()))

    front.scripts["count"] = count
    with raw(edge, f"POST {WORKLOAD}/count", *SPDY) as (sock, reply):
        assert status_of(reply) == 101
        sock.sendall(bytes(6 << 20))
        sock.shutdown(socket.SHUT_WR)
        assert reply.read() == b""
    assert wait_for(lambda: received, "the end") == [6 << 20]


def test_without_tls_the_cluster_can_answer_after_the_callers_end(edge, plain, clear_front):
    async def reverse(request):
        request.answer(*SWITCH)
        await request.write((await request.reader.read())[::-1])

    clear_front.scripts["reverse"] = reverse
    with raw(edge, f"POST {attached(plain)}{WORKLOAD}/reverse", *SPDY) as (sock, reply):
        assert status_of(reply) == 101
        sock.sendall(b"drawer")
        sock.shutdown(socket.SHUT_WR)
        assert reply.read() == b"reward"


def test_after_a_refused_upgrade_neither_connection_carries_another_request(edge, front):
    after = []

    async def refuse(request):
        request.answer("400 Bad Request", "Content-Length: 0")
        after.append(await request.reader.read(1))

    front.scripts["refuse"] = refuse
    with raw(edge, f"POST {WORKLOAD}/refuse", *SPDY, body=b"GET /api HTTP/1.1\r\n\r\n") as (_, reply):
        assert (status_of(reply), reply.read()) == (400, b"")
    assert wait_for(lambda: after, "the upstream connection to close", timeout=10) == [b""]


def test_a_browser_follows_a_log_with_its_session(either, pod):
    options = {"subprotocols": ["base64.binary.k8s.io"], "additional_headers": session(either)}
    with either.websocket(f"{LOCAL}{pod.path}/log?follow=true&timestamps=true", **options) as log:
        pod.log("grüß dich")
        assert base64.b64decode(next(filter(None, log))).decode().endswith("Z grüß dich\n")
    # The API server itself notices that a log's socket has closed only when it next writes to it.
    wait_for(lambda: pod.log("more") or not pod.streams, "the kubelet's stream to close")


def test_a_browser_types_into_a_shell_and_resizes_it(either, pod):
    options = {"subprotocols": ["base64.channel.k8s.io"], "additional_headers": session(either)}
    command = "command=/bin/sh&command=-c&command=TERM%3Dxterm%3B%20exec%20/bin/sh"
    with either.websocket(f"{LOCAL}{pod.path}/exec?stdin=1&stdout=1&tty=1&{command}", **options) as shell:
        shell.send("4" + base64.b64encode(b'{"Width":132,"Height":43}').decode())
        shell.send("0" + base64.b64encode(b"stty size\rexit\r").decode())
        screen = b"".join(base64.b64decode(message[1:]) for message in shell if message[0] == "1")
    assert screen == b"$ stty size\r\n43 132\r\n$ exit\r\n"


@pytest.mark.parametrize("action", ["log?follow=true", "exec?command=hostname&stdout=1"])
def test_another_sites_page_cannot_use_the_session(edge, front, pod, action):
    headers = session(edge) | {"Origin": "https://elsewhere.test"}
    with pytest.raises(InvalidStatus) as refusal:
        edge.websocket(f"{LOCAL}{pod.path}/{action}", additional_headers=headers)
    assert json.loads(refusal.value.response.body)["reason"] == "Forbidden"
    assert not front.seen(f"{pod.path}/")


@pytest.mark.parametrize("root", ["", LOCAL])
def test_drovers_own_socket_is_not_tunnelled(edge, root):
    with edge.websocket(f"{root}/v1/subscribe") as socket_:
        socket_.send(json.dumps({"resourceType": "namespace"}))
        assert any(json.loads(frame)["name"] == "resource.start" for frame in socket_)


# Endings


@contextmanager
def streams_that_must_end(server, headers, pod, root=""):
    """A log and a tunnel, open while the block runs, and broken off afterwards."""
    options = {"subprotocols": ["v4.channel.k8s.io"], "additional_headers": headers}
    with (
        server.anonymous(headers) as client,
        client.stream("GET", f"{root}{pod.path}/log?follow=1", timeout=30) as log,
        server.websocket(f"{root}{pod.path}/exec?command=cat&stdin=1&stdout=1", **options) as tunnel,
    ):
        assert log.status_code == 200
        yield client
        with pytest.raises((httpx.RemoteProtocolError, httpx.ReadError)):
            log.read()
        with pytest.raises(ConnectionClosedError):
            tunnel.recv(30)
    wait_for(lambda: not pod.streams, "the kubelet's streams to close")


def test_logging_out_ends_streams_and_tunnels(drover, pod):
    with streams_that_must_end(drover, session(drover), pod) as client:
        client.post("/v1/logout").raise_for_status()


def test_removing_a_cluster_ends_its_streams_and_tunnels(drover, api, unique, tmp_path):
    with second_cluster(api, tmp_path, unique("leaving")) as (id, kube, kubelet):
        pod = kubelet.run(kube.namespace("shop")["metadata"]["name"], "web")
        with streams_that_must_end(drover, drover.headers(), pod, f"/k8s/clusters/{id}"):
            api.delete(f"/v3/clusters/{id}").raise_for_status()


def test_an_attached_cluster_needs_no_cache_and_nothing_holds_up_a_stop(
    plane, kube, kubelet, pod, unique, tmp_path
):
    flooding = kubelet.run(pod.namespace, unique("pod"))
    flooding.log(*["x" * (1 << 16)] * (FLOOD >> 16))
    with (
        fronted(plane, kube, tmp_path, unique("drover")) as front,
        Drover(
            plane.kubeconfig, tmp_path / "data", tls=True, args=[f"--attach={front.kubeconfig}"]
        ) as server,
        server.client() as idle,
        raw(server, f"GET {flooding.path}/log"),
    ):
        stalled(lambda: flooding.sent)
        with streams_that_must_end(server, server.headers(), pod, attached(idle)):
            started = time.monotonic()
            assert server.stop() == 0
            assert time.monotonic() - started < DRAIN_SECONDS
    assert not front.seen("watch=")
    assert "Traceback" not in server.log and "ASGI" not in server.log, server.log
