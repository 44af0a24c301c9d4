"""A stand-in kubelet, so that a real API server has logs, exec, attach and port-forward to offer.

    with Kubelet(kube) as kubelet:
        pod = kubelet.run("shop", "web")
        pod.log("listening on :8080")

Exec offers the commands of `shell.Session.run`, attach reaches a shell, and every forwarded port echoes.
"""

import asyncio
import json
import secrets
import tempfile
from collections.abc import Coroutine
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qs, urlsplit

from bench.rig import objects
from bench.rig.channels import Request, Spdy, WebSocket
from bench.rig.kube import Kube
from bench.rig.listener import Listener
from bench.rig.shell import Session
from gateway.pki import Authority

# By WebSocket channel. A SPDY client opens those that it wants in the second order.
_CHANNELS = ("input", "output", "error", "status", "tty")
_SPDY_ORDER = ("status", "input", "output", "error", "tty")
_POLL_SECONDS = 0.01

Query = dict[str, list[str]]


@dataclass
class Pod:
    object: objects.Object
    # By absolute path. `kubectl cp` and `cat` use them.
    files: dict[str, bytes] = field(default_factory=dict)
    # How many log streams and sessions are open, and how many bytes of output they have been able to send.
    streams: int = 0
    sent: int = 0
    lines: list[tuple[str, str]] = field(default_factory=list)

    @property
    def namespace(self) -> str:
        return str(self.object["metadata"]["namespace"])

    @property
    def name(self) -> str:
        return str(self.object["metadata"]["name"])

    @property
    def path(self) -> str:
        return f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"

    def log(self, *lines: str) -> None:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z")
        self.lines += [(now, line) for line in lines]


class Kubelet(Listener):
    """Registers a Node of its own, and removes that and its pods on leaving."""

    def __init__(self, kube: Kube, name: str | None = None) -> None:
        with tempfile.TemporaryDirectory() as directory:
            super().__init__(
                Authority(Path(directory), "ca").issue("kubelet", "kubelet", hosts=["127.0.0.1"])
            )
        self.name = name or f"node-{secrets.token_hex(4)}"
        self._kube = kube
        self._pods: dict[tuple[str, str], Pod] = {}

    def __enter__(self) -> Self:
        super().__enter__()
        self._node = objects.node(self.name)
        self._node["status"] |= {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.port}},
        }
        self._kube.create(self._node)
        return self

    def __exit__(self, *exc_info: object) -> None:
        super().__exit__()
        for obj in [*(pod.object for pod in self._pods.values()), self._node]:
            if self._kube.exists(obj):
                self._kube.delete(obj)

    def run(self, namespace: str, name: str, **options: Any) -> Pod:
        """Create a running pod on this node. Takes the options of `objects.pod`."""
        built = objects.pod(namespace, name, node=self.name, **options)
        built["spec"]["containers"][0]["stdin"] = True
        pod = self._pods[namespace, name] = Pod(self._kube.create(built))
        return pod

    async def serve(self, request: Request) -> None:
        url = urlsplit(request.target)
        action, *names = url.path.split("/")[1:]
        pod = self._pods.get((names[0], names[1])) if len(names) > 1 else None
        if pod is None or action not in _ACTIONS:
            request.answer("404 Not Found", "Content-Length: 0", "Connection: close")
            return
        pod.streams += 1
        try:
            await _ACTIONS[action](request, pod, parse_qs(url.query))
        finally:
            pod.streams -= 1


async def race(*work: Coroutine[Any, Any, object]) -> None:
    """Until the first has finished."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    done.pop().result()


async def _logs(request: Request, pod: Pod, query: Query) -> None:
    async def write() -> None:
        position = max(0, len(pod.lines) - int(query["tailLines"][0])) if "tailLines" in query else 0
        while position < len(pod.lines) or "follow" in query:
            if position == len(pod.lines):
                await asyncio.sleep(_POLL_SECONDS)
                continue
            time, line = pod.lines[position]
            data = (f"{time} {line}\n" if "timestamps" in query else f"{line}\n").encode()
            await request.write(b"%x\r\n%b\r\n" % (len(data), data))
            position += 1
            pod.sent += len(data)
        await request.write(b"0\r\n\r\n")

    request.answer("200 OK", "Content-Type: text/plain", "Transfer-Encoding: chunked", "Connection: close")
    await race(write(), request.reader.read())


async def _session(request: Request, pod: Pod, query: Query) -> None:
    link: Spdy | WebSocket
    if request.headers["upgrade"].lower() == "websocket":
        link, channels = WebSocket(request), list(_CHANNELS)
    else:
        link = Spdy(request, "v4.channel.k8s.io")
        channels = [name for name in _SPDY_ORDER if name == "status" or name in query]
        await link.opened(len(channels))

    async def write(name: str, data: bytes) -> None:
        if name in query:
            await link.send(channels.index(name), data)
            pod.sent += len(data)

    stdin, tty = asyncio.StreamReader(), "tty" in query
    stdout, stderr = partial(write, "output"), partial(write, "output" if tty else "error")
    session = Session(pod.name, pod.files, stdin, stdout, stderr, tty)

    async def listen() -> None:
        async for channel, data in link.messages():
            if channels[channel] == "tty" and data:
                session.size = json.loads(data.splitlines()[-1])
            elif channels[channel] == "input" and data:
                stdin.feed_data(data)
            elif channels[channel] == "input":
                stdin.feed_eof()

    async def run() -> None:
        code = await session.run(query.get("command", ["sh"]))
        if isinstance(link, Spdy) or link.protocol.startswith("v4."):
            await link.send(channels.index("status"), json.dumps(_status(code)).encode())
        elif code:
            await link.send(channels.index("status"), _status(code)["message"].encode())
        await link.close()

    if "input" not in query:
        stdin.feed_eof()
    await race(listen(), run())


def _status(code: int) -> dict[str, Any]:
    if not code:
        return {"metadata": {}, "status": "Success"}
    return {
        "metadata": {},
        "status": "Failure",
        "message": f"command terminated with non-zero exit code: {code}",
        "reason": "NonZeroExitCode",
        "details": {"causes": [{"reason": "ExitCode", "message": str(code)}]},
    }


async def _forward(request: Request, pod: Pod, query: Query) -> None:
    link: Spdy | WebSocket
    if request.headers["upgrade"].lower() == "websocket":
        link = WebSocket(request)
        # A port has a channel for data and one for errors, and each opens with the port's number.
        for channel, port in enumerate(port for port in query["port"][0].split(",") for _ in range(2)):
            await link.send(channel, int(port).to_bytes(2, "little"))
    else:
        link = Spdy(request, "portforward.k8s.io")
    async for channel, data in link.messages():
        await link.send(channel, data)
        pod.sent += len(data)


_ACTIONS = {"containerLogs": _logs, "exec": _session, "attach": _session, "portForward": _forward}
