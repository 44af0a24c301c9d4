"""What one client may cost, and how sockets end."""

import base64
import random
import re
import socket as tcp
import time
from contextlib import ExitStack

import pytest
from websockets.exceptions import InvalidStatus

from bench.rig.objects import named
from bench.rig.servers import Drover
from bench.rig.waiting import wait_for
from gateway.server import DRAIN_SECONDS
from gateway.subscribe.socket import MAX_WATCHES
from gateway.transport.websocket import STALL_SECONDS
from tests.sockets import add, cached, described, subscribe, version


def narrow(server):
    """Options for a client that takes in next to nothing until it is read."""
    sock = tcp.socket()
    sock.setsockopt(tcp.SOL_SOCKET, tcp.SO_RCVBUF, 64 << 10)
    sock.connect(("127.0.0.1", server.port))
    return {"sock": sock, "max_queue": 1}


def flood(kube, obj, count):
    """Gives the revisions of changes that do not compress, and soon outgrow every buffer and the log."""
    blobs = (base64.b64encode(random.Random(n).randbytes(300_000)).decode() for n in range(count))
    return [version(kube.patch(obj, {"data": {"blob": blob}})) for blob in blobs]


def open_sockets(api):
    return float(re.search(r"^drover_sockets (.+)$", api.get("/metrics").text, re.MULTILINE)[1])


def test_a_stalled_reader_is_cut_off_with_a_reason_slows_nobody_and_can_resume(drover, api, kube, ns):
    watch, obj = {"namespace": ns, "id": "big"}, kube.create(named("v1", "ConfigMap", "big", ns))
    others = open_sockets(api)
    with subscribe(drover, **narrow(drover)) as stalled, subscribe(drover) as healthy:
        for each in stalled, healthy:
            each.watch("configmap", **watch, resourceVersion=version(obj))
        revisions = []
        for _ in range(5):
            revisions += (some := flood(kube, obj, 8))
            assert [healthy.next(STALL_SECONDS * 0.8)["revision"] for _ in some] == some
        wait_for(lambda: open_sockets(api) <= others + 1, "the cut", interval=0.5)
        (*events, error), close = stalled.closure()

    assert "slow reader detected" in error["data"]["error"]
    assert (close.code, close.reason) == (1013, error["data"]["error"])
    with subscribe(drover) as socket:
        socket.watch("configmap", **watch, resourceVersion=events[-1]["revision"])
        events += socket.take(len(revisions) - len(events))
    assert [event["revision"] for event in events] == revisions
    kube.delete(obj)


def test_a_socket_holds_only_so_many_watches(drover, kube, ns):
    with subscribe(drover, max_queue=None) as socket:
        for n in range(MAX_WATCHES):
            socket.send("podtemplate", namespace=ns, id=f"n{n}")
        assert {frame["name"] for frame in socket.take(MAX_WATCHES)} == {"resource.start"}
        socket.send("podtemplate", namespace=ns, id="extra")
        assert socket.failure() == f"watch not allowed: a socket may have at most {MAX_WATCHES} watches"

        socket.send("podtemplate", namespace=ns, id="n0", stop=True)
        socket.expect("stop")
        socket.watch("podtemplate", namespace=ns, id="extra")
        add(kube, ns, "extra")
        socket.expect("create", "extra")


@pytest.fixture(scope="module")
def own(plane, drover, tmp_path_factory):
    with Drover(plane.kubeconfig, tmp_path_factory.mktemp("own"), args=["--sockets-per-user=3"]) as server:
        yield server
    assert "Traceback" not in server.log, server.log


def test_a_user_holds_only_so_many_sockets(own, user):
    def opens():
        try:
            with subscribe(own, user):
                return True
        except InvalidStatus as refused:
            assert refused.response.status_code == 429
            assert b"at most 3 sockets" in refused.response.body
            return False

    with ExitStack() as stack:
        sockets = [stack.enter_context(subscribe(own, user)) for _ in range(3)]
        assert not opens()
        stack.enter_context(subscribe(own)).watch("podtemplate")
        sockets[0].connection.close()
        wait_for(opens, "room for a socket")


def test_shutdown_closes_sockets_without_a_stop_and_does_not_wait_for_a_stalled_one(own, kube, ns):
    obj = kube.create(named("v1", "ConfigMap", "big", ns))
    described(own, "pod")
    with subscribe(own) as socket, subscribe(own, **narrow(own)) as stalled:
        socket.watch("podtemplate", namespace=ns)
        socket.watch("podtemplate", namespace=ns, mode="resource.changes")
        socket.watch("schema", id="pod")
        for n in range(20):
            stalled.watch("configmap", namespace=ns, id="big", debounceMs=n, resourceVersion=version(obj))
        flood(kube, obj, 2)
        cached(own, kube.get(obj))

        began = time.monotonic()
        assert own.stop() == 0
        assert time.monotonic() - began < DRAIN_SECONDS
        frames, close = socket.closure()
    assert (frames, close.code) == ([], 1012)
    kube.delete(obj)
