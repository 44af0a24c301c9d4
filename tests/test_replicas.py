"""Two processes behind nginx, configured by deploy/nginx.conf, which takes turns between them."""

import grp
import itertools
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from types import SimpleNamespace

import httpx
import pytest

from bench.rig.kube import Kube
from bench.rig.objects import named
from bench.rig.servers import Drover, Server
from bench.rig.waiting import wait_for
from gateway import pki
from gateway.embedded.install import install_packages
from gateway.embedded.plane import ControlPlane
from gateway.server import DRAIN_SECONDS
from tests.manual import ROOT
from tests.people import PROMPT_SECONDS, add_namespace, answers, bind, login, make_person, make_project, ok
from tests.sockets import add, outline, subscribe


class Balancer(Server):
    ready_path = "/readyz"

    def __init__(self, directory):
        super().__init__(tls=True)
        self.directory = directory
        self.replicas = []

    def command(self):
        cert, key = pki.serving_certificate(self.directory, [])
        site = (ROOT / "deploy/nginx.conf").read_text()
        for theirs, ours in {
            "listen 443": f"listen 127.0.0.1:{self.port}",
            "/etc/drover/tls.crt": cert,
            "/etc/drover/tls.key": key,
            ":8081": f":{self.replicas[0].port}",
            ":8082": f":{self.replicas[1].port}",
        }.items():
            site = site.replace(theirs, str(ours))
        (self.directory / "var/tmp/nginx").mkdir(parents=True)
        (config := self.directory / "nginx.conf").write_text(
            # nginx reads `user` only if it is started as root, and then needs one that exists.
            f"user root {grp.getgrgid(0).gr_name}; daemon off; master_process off; pid nginx.pid; events {{}}\n"
            f"http {{ access_log off; add_header X-Replica $upstream_addr always;\n{site}}}"
        )
        nginx = install_packages("nginx 1.31.1").with_name("sbin") / "nginx"
        return [nginx, "-p", self.directory, "-c", config, "-e", "stderr"]

    @property
    def ssl(self):
        return ssl.create_default_context(cafile=self.directory / "ca.crt")

    def headers(self, user=None, groups=()):
        return self.replicas[0].headers(user, groups)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("replicas")
    front = Balancer(directory)
    args = [f"--public-url={front.url}", "--trusted-proxy=127.0.0.1"]
    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane(directory / "plane"))
        front.replicas = [Drover(plane.kubeconfig, directory / name, args=args) for name in "ab"]
        for each in front.replicas:
            stack.callback(each.stop)
        # Both meet an empty cluster at once, as a Deployment's pods do.
        with ThreadPoolExecutor() as pool:
            list(pool.map(Drover.start, front.replicas))
        front.replicas[1].token = front.replicas[0].token
        stack.enter_context(front)
        kube, admin = stack.enter_context(Kube(plane.kubeconfig)), stack.enter_context(front.client())
        yield SimpleNamespace(front=front, replicas=front.replicas, kube=kube, admin=admin)
    for each in front.replicas:
        assert "Traceback" not in each.log, each.log


@pytest.fixture
def space(site, unique):
    name = site.kube.namespace(unique())["metadata"]["name"]
    wait_for(lambda: site.kube.exists(named("v1", "ConfigMap", "kube-root-ca.crt", name)), "the controllers")
    return name


def on_both(client, path, **options):
    replies = {}

    def ask():
        reply = client.get(path, **options)
        # A replica that is behind a revision says so, and to try again.
        if reply.status_code != 400 or reply.json()["code"] != "unknown revision":
            replies[reply.headers["x-replica"].split()[-1]] = reply
        return len(replies) == 2

    wait_for(ask, "an answer from each replica")
    return replies.values()


def leads(replica):
    with replica.client() as client:
        return "\ndrover_leader 1" in client.get("/metrics").text


def roles(site):
    """The leader and the other."""
    wait_for(lambda: sum(map(leads, site.replicas)) == 1, "one leader")
    return sorted(site.replicas, key=leads, reverse=True)


def test_replicas_that_start_together_make_one_admin_and_one_set_of_projects(site):
    assert [each["username"] for each in site.kube.list("management.cattle.io/v3", "User")] == ["admin"]
    projects = partial(site.kube.list, "management.cattle.io/v3", "Project")
    wait_for(lambda: len(projects()) >= 2, "the projects")
    assert len(projects()) == 2


def test_a_login_and_a_write_hold_on_both_at_once(site, space):
    reply = login(site.front, "admin", site.replicas[0].password, responseType="cookie")
    assert "Secure" in reply.headers["set-cookie"]
    with site.front.anonymous({"Cookie": f"R_SESS={reply.cookies['R_SESS']}"}) as browser:
        for number in range(10):
            name = f"n{number}"
            made = ok(browser.post("/v1/configmaps", json=named("v1", "ConfigMap", name, space)))
            for each in on_both(
                browser, f"/v1/configmaps/{space}?revision={made['metadata']['resourceVersion']}"
            ):
                assert made["id"] in [row["id"] for row in ok(each)["data"]]
            for each in on_both(browser, made["links"]["self"]):
                assert ok(each)["links"]["self"] == f"{site.front.url}/v1/configmaps/{space}/{name}"


@pytest.mark.parametrize("how", ["logout", "disable"])
def test_a_revocation_on_one_ends_requests_and_sockets_on_the_other(site, unique, how):
    here, there = site.replicas
    with here.client() as admin:
        person = make_person(here, admin, unique(), "user")
        headers = {"Authorization": f"Bearer {person.token}"}
        with person.http, there.anonymous(headers) as far:
            answers(far, "/v1/schemas")
            with subscribe(there, additional_headers=headers) as stream:
                if how == "logout":
                    ok(person.http.post("/v3/tokens?action=logout"))
                else:
                    ok(admin.put(f"/v3/users/{person.id}", json={"enabled": False}))
                revoked = time.monotonic()
                answers(far, "/v1/schemas", 401)
                stream.closure()
                assert time.monotonic() - revoked < PROMPT_SECONDS


def test_a_watch_resumes_on_either_replica(site, space):
    revision = ok(site.admin.get(f"/v1/podtemplates/{space}"))["revision"]
    names, frames, served = [add(site.kube, space, f"n{n}")["metadata"]["name"] for n in range(4)], [], set()
    for _ in names:
        with subscribe(site.front) as watcher:
            served.add(watcher.connection.response.headers["x-replica"])
            watcher.watch("podtemplate", namespace=space, resourceVersion=revision)
            frames.append(watcher.next())
            revision = frames[-1]["revision"]
    assert outline(frames) == [f"create {name}" for name in names]
    assert len(served) == 2


def test_killing_the_leader_under_load_loses_no_write_and_the_other_takes_over(site, space, unique):
    (leader, other), admin = roles(site), site.admin
    acknowledged, numbers, enough = [], itertools.count(), threading.Event()

    def write():
        while not enough.is_set():
            name = f"n{next(numbers)}"
            with suppress(httpx.TransportError):
                if admin.post("/v1/configmaps", json=named("v1", "ConfigMap", name, space)).is_success:
                    acknowledged.append(name)

    with subscribe(leader) as watcher, ThreadPoolExecutor() as pool:
        watcher.watch("configmap", namespace=space, snapshot=True)
        frames = watcher.until(lambda frame: frame["name"] == "resource.synced")
        writers = [pool.submit(write) for _ in range(4)]
        try:
            wait_for(lambda: len(acknowledged) > 100, "writes before the crash")
            leader.kill()
            before = len(acknowledged)
            wait_for(lambda: len(acknowledged) > before + 100, "writes after the crash")
        finally:
            enough.set()
        frames += watcher.closure()[0]
    assert [each.result() for each in writers] == [None] * 4
    stored = [each["metadata"]["name"] for each in site.kube.list("v1", "ConfigMap", space)]
    assert set(acknowledged) <= set(stored)

    last = ok(admin.post("/v1/configmaps", json=named("v1", "ConfigMap", "last", space)))
    with subscribe(site.front) as watcher:
        watcher.watch("configmap", namespace=space, resourceVersion=frames[-1]["revision"])
        frames += watcher.until(lambda frame: frame["data"]["id"] == last["id"])
    assert sorted(set(outline(frames)) - {"synced"}) == sorted(f"create {name}" for name in [*stored, "last"])
    assert len(frames) == len(stored) + 2

    person, project = make_person(other, admin, unique(), "user"), make_project(admin, unique())
    inside = add_namespace(admin, project, unique())["id"]
    ok(bind(admin, person, "project-member", project))
    with person.http:
        answers(person.http, f"/api/v1/namespaces/{inside}/pods", timeout=60)
    assert leads(other)
    leader.start()
    assert not leads(leader)


def test_sigterm_finishes_requests_ends_streams_and_outwaits_no_stalled_reader(site, space):
    leader, other = roles(site)
    on_both(site.admin, "/readyz")
    for number in range(16):
        site.kube.create(named("v1", "ConfigMap", f"n{number}", space) | {"data": {"a": "x" * 900_000}})
    maps = f"/api/v1/namespaces/{space}/configmaps"

    def begin(stack, request, rest=""):
        connection = stack.enter_context(socket.socket())
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.settimeout(30)
        connection.connect(("127.0.0.1", leader.port))
        head = f"{request} HTTP/1.1\r\nHost: drover\r\nAuthorization: Bearer {leader.token}\r\n{rest}\r\n"
        connection.sendall(head.encode())
        assert connection.recv(4096).startswith((b"HTTP/1.1 200", b"HTTP/1.1 100"))
        return connection

    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        for path in maps, f"{maps}?watch=1", f"/v1/configmaps/{space}":
            begin(stack, f"GET {path}")
        stalled = stack.enter_context(subscribe(leader, max_queue=1))
        stalled.watch("configmap", namespace=space, snapshot=True)
        reading = stack.enter_context(subscribe(leader))
        reading.watch("podtemplate", namespace=space)
        client = stack.enter_context(leader.client())
        watch = stack.enter_context(client.stream("GET", f"/api/v1/namespaces/{space}/pods?watch=1"))
        body = b'{"metadata": {"name": "late", "namespace": "%b"}}' % space.encode()
        writing = begin(
            stack, "POST /v1/configmaps", f"Content-Length: {len(body)}\r\nExpect: 100-continue\r\n"
        )

        began, status = time.monotonic(), pool.submit(leader.stop)
        assert reading.closure()[1].code == 1012
        with suppress(httpx.TransportError):
            watch.read()

        # The end of the drain would have cut this off, so the streams did not wait for that.
        writing.sendall(body)
        assert writing.recv(4096).startswith(b"HTTP/1.1 201")
        assert all(site.admin.get("/v1/namespaces/default").is_success for _ in range(4))
        assert status.result() == 0
        assert time.monotonic() - began < DRAIN_SECONDS + PROMPT_SECONDS
    # The Lease was given back, so the other need not wait for it to run out.
    lease = site.kube.get(named("coordination.k8s.io/v1", "Lease", "drover", "drover-system"))
    assert not lease["spec"].get("holderIdentity", "").endswith(f":{leader.port}")
    wait_for(lambda: leads(other), "the other to take over")
    leader.start()
