"""How a Client makes its connections, directly and through a SOCKS proxy."""

import asyncio
import socket
from contextlib import asynccontextmanager, closing, suppress
from urllib.parse import urlsplit

import pytest
import uvloop
import yaml
from aiohttp import ClientTimeout

from bench.rig.kubelet import race
from bench.rig.servers import free_port
from gateway.errors import ApiError
from gateway.kube import sessions
from gateway.kube.client import Client
from gateway.kube.kubeconfig import from_text
from tests.proxy_rig import SocksProxy, pump

NO_LIMIT = ClientTimeout()


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(sessions, "CONNECT_SECONDS", 600)


@pytest.fixture
def config(plane):
    return yaml.safe_load(plane.kubeconfig.read_text())


@pytest.fixture
def cluster(config):
    return config["clusters"][0]["cluster"]


@pytest.fixture
def port(cluster):
    return urlsplit(cluster["server"]).port


@asynccontextmanager
async def connected(config):
    client = Client(from_text(yaml.safe_dump(config)))
    try:
        yield client
    finally:
        await client.close()


def failure(config, timeout=NO_LIMIT):
    async def ask():
        async with connected(config) as client:
            await client.call("GET", "/version", timeout=timeout)

    with pytest.raises(ApiError) as failed:
        uvloop.run(ask())
    assert failed.value.status == 503
    return failed.value.message.removeprefix("cannot reach the cluster's API server: ")


@pytest.mark.parametrize("recovers", [True, False])
def test_a_silent_server_gets_six_connections_at_a_time(config, cluster, port, recovers):
    async def crowd():
        accepted, six, wake = [], asyncio.Event(), asyncio.Event()

        async def hold(reader, writer):
            accepted.append(writer)
            if len(accepted) == 6:
                six.set()
            await wake.wait()
            with closing(writer), suppress(OSError, asyncio.CancelledError):
                if recovers:
                    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
                    with closing(far_writer):
                        await race(pump(reader, far_writer), pump(far_reader, writer))

        with closing(await asyncio.start_server(hold, "127.0.0.1", 0)) as server:
            cluster["server"] = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            async with connected(config) as client:
                calls = (client.request("GET", "/version", timeout=NO_LIMIT) for _ in range(20))
                replies = asyncio.gather(*calls, return_exceptions=True)
                await six.wait()
                # Time for a seventh to show.
                await asyncio.sleep(0.1)
                held = len(accepted)
                wake.set()
                return held, [reply.status for reply in await replies]

    assert uvloop.run(crowd()) == (6, [200 if recovers else 503] * 20)


def test_a_watch_through_a_socks_proxy_without_a_login_has_tcp_keep_alive(config, cluster, port):
    async def keeps_alive():
        async with (
            connected(config) as client,
            client.open("GET", "/api/v1/namespaces?watch=1", timeout=NO_LIMIT) as watch,
        ):
            assert b'"ADDED"' in await watch.content.readline()
            sock = watch.connection.transport.get_extra_info("socket")
            return sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)

    with SocksProxy(port, login=None) as proxy:
        cluster["proxy-url"] = proxy.url
        assert uvloop.run(keeps_alive())
    assert proxy.asked == {("127.0.0.1", port)}


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("proxy-url", "socks5://drover:hunter2@127.0.0.1:{proxy}", "password authentication failure"),
        ("proxy-url", "socks5://127.0.0.1:{proxy}", "No acceptable authentication methods"),
        ("proxy-url", "socks5://drover:hunter2@127.0.0.1:{closed}", "SOCKS proxy cannot be reached"),
        ("tls-server-name", "other.test", "not valid for 'other.test'"),
        ("server", "https://other.test", "not valid for 'other.test'"),
        ("server", f"https://{'long.' * 60}test", "handshake with its SOCKS proxy broke"),
    ],
    ids=["wrong password", "no password", "down", "wrong TLS name", "wrong host", "long host"],
)
def test_a_failure_through_a_socks_proxy_is_explained_without_its_password(
    config, cluster, port, field, value, cause
):
    with SocksProxy(port) as proxy:
        cluster |= {"proxy-url": proxy.url, field: value.format(proxy=proxy.port, closed=free_port())}
        message = failure(config)
    assert cause in message
    assert not any(secret in message for secret in ("hunter2", "p@ss", "p%40ss"))


def test_a_socks_proxy_says_that_the_server_is_down(config, cluster):
    with SocksProxy(free_port()) as proxy:
        cluster["proxy-url"] = proxy.url
        assert failure(config) == "its SOCKS proxy failed: Connection refused by destination host"


def test_the_connect_timeout_covers_a_silent_socks_proxy(config, cluster):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        cluster["proxy-url"] = f"socks5://127.0.0.1:{silent.getsockname()[1]}"
        assert failure(config, ClientTimeout(sock_connect=0.05)) == "it did not answer in time"
