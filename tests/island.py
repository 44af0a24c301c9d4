"""A control plane in a network namespace of its own, where it can reach Pods and nothing can reach out.

Endpoints may not hold a loopback address, so the API server's service proxy needs other addresses to go to. In the
namespace all of 10.200.0.0/24 is local, and one web server answers at each. A user namespace makes this possible
without root. The API server has the same loopback port inside and outside, so one kubeconfig serves both.
"""

import asyncio
import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from bench.rig.kube import Kube
from bench.rig.kubelet import race
from bench.rig.servers import Drover, free_port
from gateway.embedded.install import ensure_binaries
from gateway.embedded.layout import Address, kubeconfig_path
from gateway.embedded.plane import ControlPlane
from tests.proxy_rig import pump

POD_NETWORK = "10.200.0"
POD_PORT = 8080

_SET_FLAGS, _SET_ADDRESS, _SET_NETMASK = 0x8914, 0x8916, 0x891C


@dataclass
class Island:
    kube: Kube
    drover: Drover
    kubeconfig: Path
    binaries: Path
    port: int
    pid: int

    def run(self, program, *arguments):
        """One of the control plane's programs, inside, as the namespace's root."""
        inside = ["nsenter", f"--target={self.pid}", "--user", "--net", "--preserve-credentials"]
        command = [*inside, self.binaries / program, *arguments]
        return subprocess.run(command, env=_environment(), capture_output=True, text=True, timeout=60)


def _environment():
    return {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}


@contextmanager
def island(directory):
    binaries, kubeconfig = ensure_binaries(None), kubeconfig_path(directory / "plane", "admin")
    with socket.create_server(("127.0.0.1", free_port())) as door:
        command = ["unshare", "--map-root-user", "--net", sys.executable, "-m", __name__]
        with subprocess.Popen(
            [*command, directory / "plane", binaries, str(door.fileno())],
            cwd=Path(__file__).parent.parent,
            env=_environment(),
            pass_fds=[door.fileno()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as process:
            assert process.stdout.readline() == b"ready\n", "these tests need user namespaces; see the errors"
            with Kube(kubeconfig) as kube, Drover(kubeconfig, directory / "drover") as drover:
                yield Island(kube, drover, kubeconfig, binaries, door.getsockname()[1], process.pid)
            assert "Traceback" not in drover.log, drover.log


class _Echo(BaseHTTPRequestHandler):
    """Says what it received, and where. The query can ask for a `status`, a `size`, a `byte` and a `delay`."""

    def answer(self):
        asked = dict(parse_qsl(urlsplit(self.path).query))
        received = {
            "pod": self.connection.getsockname()[0],
            "method": self.command,
            "path": self.path,
            "headers": {name.lower(): value for name, value in self.headers.items()},
            "body": self.rfile.read(int(self.headers.get("content-length", 0))).decode(),
        }
        body = json.dumps(received).encode()
        if "size" in asked:
            body = bytes([int(asked.get("byte", 120))]) * int(asked["size"])
        time.sleep(float(asked.get("delay", 0)))
        with suppress(OSError):
            self.send_response(int(asked.get("status", 200)))
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


def _raise_network():
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", 1))
        for request, address in (_SET_ADDRESS, f"{POD_NETWORK}.1"), (_SET_NETMASK, "255.255.255.0"):
            packed = struct.pack("16sH2x4s16x", b"lo:pods", socket.AF_INET, socket.inet_aton(address))
            fcntl.ioctl(control, request, packed)


async def _let_in(door):
    """The door was opened outside, so it takes connections from there. Until the standard input ends."""

    async def relay(reader, writer):
        with suppress(OSError, asyncio.CancelledError):
            inner_reader, inner_writer = await asyncio.open_connection(*door.getsockname())
            try:
                await race(pump(reader, inner_writer), pump(inner_reader, writer))
            finally:
                inner_writer.close()
        writer.close()

    await asyncio.start_server(relay, sock=door)
    print("ready", flush=True)
    await asyncio.to_thread(sys.stdin.read)


def _main(directory, binaries, descriptor):
    _raise_network()
    door = socket.socket(fileno=int(descriptor))
    threading.Thread(target=ThreadingHTTPServer(("", POD_PORT), _Echo).serve_forever, daemon=True).start()
    with ControlPlane(Path(directory), binaries=Path(binaries), address=Address(*door.getsockname())):
        asyncio.run(_let_in(door))


if __name__ == "__main__":
    _main(*sys.argv[1:])
