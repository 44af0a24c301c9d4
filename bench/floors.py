"""What each figure would be for a server that did no work of its own."""

import multiprocessing
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import psutil

from bench import wire
from bench.dashboard import Draw, Request
from bench.measures import ROW_REQUESTS, Measure, Run, Samples, asking, repeat

FLOOR_SECONDS = 0.3
# A pod with its envelope.
_EVENT_BYTES = 5000


def api_server_of(run: Run) -> wire.Port:
    return wire.Port(urlsplit(run.plane.server).port or 0, run.kube.tls)


def api_server(draw: Draw) -> Measure:
    """The API server's own time."""

    def measure(run: Run) -> Samples:
        with asking(run, api_server_of(run), draw) as sample:
            return repeat(sample, ROW_REQUESTS, FLOOR_SECONDS)

    return measure


def same_bytes(run: Run) -> Samples:
    """The time to get a reply as large as the last one timed, from a process that holds it ready."""
    with _sender(run.reply_bytes) as port, asking(run, port, lambda rng, data: Request("/")) as sample:
        sample()
        return repeat(sample, ROW_REQUESTS, FLOOR_SECONDS)


def socket_write(run: Run) -> Samples:
    """The CPU time of writing one event to a socket."""
    event = bytes(_EVENT_BYTES)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as writer,
        listener.accept()[0] as reader,
    ):

        def sample() -> float:
            began = time.thread_time()
            writer.sendall(event)
            spent = time.thread_time() - began
            reader.recv(len(event), socket.MSG_WAITALL)
            return spent

        return repeat(sample, ROW_REQUESTS, FLOOR_SECONDS)


def imports(run: Run) -> Samples:
    """The resident memory of a Python that has only imported Drover."""
    command = [sys.executable, "-c", "import gateway.cli, gateway.server; print(flush=True); input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        process.stdout.readline()
        resident = psutil.Process(process.pid).memory_info().rss
        process.communicate(b"\n")
    return [resident]


@contextmanager
def _sender(size: int) -> Iterator[wire.Port]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.get_context("fork").Process(
            target=_send, args=(listener, size), daemon=True
        )
        process.start()
        try:
            yield wire.Port(listener.getsockname()[1])
        finally:
            process.kill()
            process.join()


def _send(listener: socket.socket, size: int) -> None:
    reply = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (size, b"x" * size)
    connection, _ = listener.accept()
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while connection.recv(1 << 16):
        connection.sendall(reply)
