"""A cluster reached the hard way: through a CONNECT proxy, by another TLS name, and under a path prefix."""

import asyncio
import base64
import json
import socket
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from bench.rig.channels import Request
from bench.rig.kube import RBAC, Kube
from bench.rig.kubelet import Kubelet, race
from bench.rig.listener import Listener
from bench.rig.objects import named
from bench.rig.waiting import wait_for
from gateway.embedded.plane import ControlPlane
from gateway.kube.kubeconfig import from_file
from gateway.pki import Authority
from tests.people import answers, ok
from tests.random_rbac import allowed

PREFIX = "/behind/prefix"
# A workload's page, as the API server's own proxy would offer it. The front answers these from `scripts`.
WORKLOAD = "/api/v1/namespaces/scripted/services/web/proxy"
TLS_NAME = "front.test"


async def pump(reader, writer):
    while data := await reader.read(1 << 16):
        writer.write(data)
        await writer.drain()


async def body_of(request):
    """Its pieces as they arrive, without the chunks' framing."""
    left = int(request.headers.get("content-length", 0))
    while left and (piece := await request.reader.read(left)):
        left -= len(piece)
        yield piece
    while "transfer-encoding" in request.headers:
        size = int(await request.reader.readuntil(b"\r\n"), 16)
        yield (await request.reader.readexactly(size + 2))[:-2]
        if not size:
            return


class Front(Listener):
    """Serves an API server under PREFIX, and notes each request."""

    def __init__(self, plane, certificate):
        super().__init__(certificate)
        self.requests = []
        self.peers = set()
        # By the path's part behind WORKLOAD.
        self.scripts = {}
        self._credentials = from_file(plane.kubeconfig)

    def script(self, name, *head, body=b""):
        async def answer(request):
            request.answer(*head, "Connection: close")
            await request.write(body)

        self.scripts[name] = answer
        return f"{WORKLOAD}/{name}"

    def seen(self, text):
        return [request for request in self.requests if text in request.target]

    async def serve(self, request):
        self.peers.add(request.writer.get_extra_info("peername"))
        server = urlsplit(self._credentials.server)
        reader, writer = await asyncio.open_connection(
            server.hostname, server.port, ssl=self._credentials.anonymous_tls
        )
        try:
            await race(self._forward(request, writer), pump(reader, request.writer))
        finally:
            writer.close()

    async def _forward(self, request, writer):
        while True:
            self.requests.append(request)
            if not request.target.startswith(f"{PREFIX}/"):
                return request.answer("404 Not Found", "Connection: close")
            target = request.target.removeprefix(PREFIX)
            if target.startswith(WORKLOAD):
                return await self.scripts[urlsplit(target).path.split("/")[8]](request)
            writer.write(request.head.replace(PREFIX.encode(), b"", 1))
            if "upgrade" in request.headers:
                return await pump(request.reader, writer)
            async for piece in body_of(request):
                chunked = "transfer-encoding" in request.headers
                writer.write(b"%x\r\n%b\r\n" % (len(piece), piece) if chunked else piece)
            request = await Request.read(request.reader, request.writer)


class ConnectProxy(Listener):
    """Leads to one loopback port, for one user."""

    login = "drover:p%40ss"

    def __init__(self, port):
        super().__init__()
        self.leads_to = port
        self.peers = set()

    async def serve(self, request):
        expected = "Basic " + base64.b64encode(b"drover:p@ss").decode()
        if request.headers.get("proxy-authorization") != expected:
            return request.answer("407 Proxy Authentication Required")
        reader, writer = await asyncio.open_connection("127.0.0.1", self.leads_to)
        self.peers.add(writer.get_extra_info("sockname"))
        request.answer("200 OK")
        try:
            await race(pump(request.reader, writer), pump(reader, request.writer))
        finally:
            writer.close()


class SocksProxy(Listener):
    """Leads to one loopback port, whatever is asked for. With no `login` it lets anyone in, as `ssh -D` does."""

    def __init__(self, port, login=b"drover:p@ss"):
        super().__init__()
        self.leads_to = port
        self.asked = set()
        self.open = 0
        self._login = login

    @property
    def url(self):
        return f"socks5://{ConnectProxy.login + '@' if self._login else ''}127.0.0.1:{self.port}"

    async def _accept(self, reader, writer):
        self.open += 1
        with suppress(OSError, EOFError, asyncio.CancelledError):
            await self.serve(reader, writer)
        writer.close()
        self.open -= 1

    async def serve(self, reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        await reader.readexactly(1)
        method = 2 if self._login else 0
        if method not in await counted():
            return writer.write(b"\5\xff")
        writer.write(bytes([5, method]))
        if self._login:
            await reader.readexactly(1)
            if await counted() + b":" + await counted() != self._login:
                return writer.write(b"\1\1")
            writer.write(b"\1\0")
        by_name = (await reader.readexactly(4))[3] == 3
        host = (await counted()).decode() if by_name else socket.inet_ntoa(await reader.readexactly(4))
        self.asked.add((host, int.from_bytes(await reader.readexactly(2))))
        try:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.leads_to)
        except ConnectionRefusedError:
            return writer.write(b"\5\5\0\1" + bytes(6))
        writer.write(b"\5\0\0\1" + bytes(6))
        try:
            await race(pump(reader, far_writer), pump(far_reader, writer))
        finally:
            far_writer.close()


def kubeconfig(cluster, token):
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": {"token": token}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "current-context": "it",
    }


@contextmanager
def fronted(plane, kube, directory, name):
    """Gives a Front whose `kubeconfig` leads through it, as the cluster admin `name`, whose token is `token`."""
    kube.create(named("v1", "ServiceAccount", name, "kube-system"))
    kube.create(
        named(f"{RBAC}/v1", "ClusterRoleBinding", name)
        | {"roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}}
        | {"subjects": [{"kind": "ServiceAccount", "namespace": "kube-system", "name": name}]}
    )
    wait_for(lambda: allowed(kube, f"system:serviceaccount:kube-system:{name}", [], "*", "*", "*"), name)
    authority = Authority(directory, "front-ca")
    certificate = authority.issue("front", "front", hosts=[TLS_NAME])
    with Front(plane, certificate) as front, ConnectProxy(front.port) as front.proxy:
        cluster = {
            "server": f"https://127.0.0.1:{front.port}{PREFIX}",
            "tls-server-name": TLS_NAME,
            "certificate-authority-data": base64.b64encode(authority.files.cert.read_bytes()).decode(),
            "proxy-url": f"http://{front.proxy.login}@127.0.0.1:{front.proxy.port}",
        }
        front.token = kube.token("kube-system", name)
        front.kubeconfig = directory / "fronted.kubeconfig"
        front.kubeconfig.write_text(json.dumps(kubeconfig(cluster, front.token)))
        yield front
    assert front.peers <= front.proxy.peers


@contextmanager
def second_cluster(api, directory, name):
    """Another real API server, registered through a Front. Gives its id, its admin and its kubelet."""
    with (
        ControlPlane(directory / "plane", controllers=False) as plane,
        Kube(plane.kubeconfig) as kube,
        Kubelet(kube) as kubelet,
        fronted(plane, kube, directory, "gateway") as front,
    ):
        id = ok(api.post("/v3/clusters", json={"name": name, "kubeconfig": front.kubeconfig.read_text()}))[
            "id"
        ]
        try:
            answers(api, f"/k8s/clusters/{id}/api/v1/secrets", timeout=60)
            yield id, kube, kubelet
        finally:
            api.delete(f"/v3/clusters/{id}")
            answers(api, f"/v3/clusters/{id}", 404, timeout=60)
