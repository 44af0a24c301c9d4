"""A project of a test module's own, addressed through /v3."""

import json
import time
from dataclasses import dataclass

import httpx
import pytest

from bench.rig.objects import named
from tests.people import add_namespace, make_project, ok

CLUSTER = "/v3/cluster/local"


@dataclass
class Project:
    api: httpx.Client
    id: str
    ns: str

    def url(self, path=""):
        return f"/v3/project/{self.id}/{path}".removesuffix("/")

    def post(self, plural, client=None, **fields):
        return (client or self.api).post(self.url(plural), json={"namespaceId": self.ns, **fields})

    def create(self, plural, **fields):
        return ok(self.post(plural, **fields))

    def list(self, plural, **params):
        return ok(self.api.get(self.url(plural), params=params))["data"]

    def reload(self, resource):
        return ok(self.api.get(resource["links"]["self"]))

    def update(self, resource, **fields):
        return ok(self.api.put(resource["links"]["self"], json=fields))

    def named(self, api_version, kind, name):
        return named(api_version, kind, name, self.ns)


def new_project(api, kube, unique):
    id = make_project(api, unique())
    ns = add_namespace(api, id, unique("ns"))["id"]
    kube.http.post(f"/api/v1/namespaces/{ns}/serviceaccounts", json={"metadata": {"name": "default"}})
    return Project(api, id, ns)


@pytest.fixture(scope="module")
def project(api, kube, unique):
    return new_project(api, kube, unique)


def container(**fields):
    return {"name": "main", "image": "nginx:1", **fields}


def act(client, resource, action, **input):
    return client.post(f"{resource['links']['self']}?action={action}", json=input)


def changes(socket, timeout=30):
    """The frames of a /v3 socket. Its pings do not put off the timeout."""
    deadline = time.monotonic() + timeout
    while True:
        frame = json.loads(socket.recv(deadline - time.monotonic()))
        if frame["name"] != "ping" and frame["data"].get("name") != "kube-root-ca.crt":
            yield frame["name"].removeprefix("resource."), frame["data"]
            deadline = time.monotonic() + timeout
