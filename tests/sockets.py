"""A socket that speaks the raw subscribe protocol, and what its tests share."""

import json
import re
from contextlib import contextmanager

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame, Opcode

from bench.rig.objects import named
from bench.rig.waiting import wait_for
from tests.people import answers

PATIENCE = 30


class Socket:
    """Tests prove that nothing came by making one more change, and finding it next."""

    def __init__(self, connection):
        self.connection = connection

    def send(self, type, **fields):
        self.connection.send(json.dumps({"resourceType": type, **fields}))

    def begin_text(self, message):
        """Sends no more of a frame than one packet holds, so that a refusal cannot break off the sending."""
        # The reading thread answers a close at once, and two writes at a time would break TLS.
        with self.connection.protocol_mutex:
            self.connection.socket.sendall(Frame(Opcode.TEXT, message).serialize(mask=True)[:1000])

    def watch(self, type, **fields):
        """Gives the `resource.start`."""
        self.send(type, **fields)
        return self.expect("start")

    def next(self, timeout=PATIENCE):
        while (frame := json.loads(self.connection.recv(timeout)))["name"] == "ping":
            pass
        return frame

    def expect(self, kind, name=None, timeout=PATIENCE):
        frame = self.next(timeout)
        assert frame["name"] == f"resource.{kind}", frame
        assert name is None or frame["data"]["metadata"]["name"] == name, frame
        return frame

    def take(self, count):
        return [self.next() for _ in range(count)]

    def until(self, condition):
        """The frames up to and including the first that meets a condition."""
        frames = [self.next()]
        while not condition(frames[-1]):
            frames.append(self.next())
        return frames

    def failure(self, timeout=PATIENCE):
        """The text of the error with which a watch ends."""
        error = self.expect("error", timeout=timeout)["data"]["error"]
        self.expect("stop")
        return error

    def closure(self):
        """The frames that are left, and the close frame."""
        frames = []
        with pytest.raises(ConnectionClosed) as closed:
            while True:
                frames.append(self.next())
        return frames, closed.value.rcvd


@contextmanager
def subscribe(server, user=None, **options):
    with server.websocket(user=user, ping_interval=None, close_timeout=1, **options) as connection:
        yield Socket(connection)


def outline(frames):
    """`["create a", "remove b"]`"""
    return [
        f"{frame['name'].removeprefix('resource.')} {frame['data'].get('metadata', {}).get('name', '')}".strip()
        for frame in frames
    ]


def version(obj):
    return obj["metadata"]["resourceVersion"]


def add(kube, namespace, name, **labels):
    """Creates a PodTemplate, of which no controller makes or changes any."""
    template = {"spec": {"containers": [{"name": "main", "image": "image"}]}}
    return kube.create(named("v1", "PodTemplate", name, namespace, labels=labels) | {"template": template})


def label(kube, obj, **labels):
    return kube.patch(obj, {"metadata": {"labels": labels}})


def shown(server, type, user=None):
    """Waits until a type's schema is there for someone."""
    with server.client(user) as client:
        return wait_for(
            lambda: (reply := client.get(f"/v1/schemas/{type}")).is_success and reply.json(), type
        )


def described(server, type, user=None):
    """Waits for the parts of a schema that may come late, and would then be sent as a change."""

    def whole():
        schema = shown(server, type, user)
        return schema.get("description") and schema["attributes"].get("columns")

    wait_for(whole, f"the description of {type}")


def withdrawn(server, *types):
    """Waits until Drover has noticed that kinds are gone, so that this does not happen during another test."""
    with server.client() as client:
        for type in types:
            answers(client, f"/v1/schemas/{type}", 404)


def listed_after(client, path, obj, **params):
    """A list that includes a write made behind Drover's back. Until that has arrived, Drover says to try again."""
    params["revision"] = version(obj)
    return wait_for(lambda: (reply := client.get(path, params=params)).is_success and reply, path).json()


def cached(server, obj):
    """Waits until Drover holds an object as it was written, and all earlier writes of its kind."""
    type = f"{obj['apiVersion'].rpartition('/')[0]}.{obj['kind'].lower()}".lstrip(".")
    with server.client() as client:
        listed_after(client, f"/v1/{type}", obj, pagesize=1)


def upstream_watches(kube, resource):
    """How many the API server is serving now."""
    pattern = rf'^apiserver_longrunning_requests{{.*resource="{resource}".*verb="WATCH".*}} (\d+)$'
    return sum(map(int, re.findall(pattern, kube.http.get("/metrics").text, re.MULTILINE)))
