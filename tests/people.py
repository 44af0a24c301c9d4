"""Drover's own users and projects, made through /v3 as an admin would."""

from dataclasses import dataclass

import httpx

from bench.rig.waiting import wait_for

PASSWORD = "correct-horse-battery"
# For what the manual promises within 2 s. It allows for a busy machine, and not for a wait on a periodic sweep.
PROMPT_SECONDS = 10


def ok(reply):
    assert reply.is_success, f"{reply.request.method} {reply.url}: {reply.status_code} {reply.text}"
    return reply.json() if reply.content else None


def refused(reply, status, code=None):
    assert reply.status_code == status, reply.text
    assert code is None or reply.json()["code"] == code, reply.text
    return reply.json()


def login(drover, username, password=PASSWORD, **fields):
    with drover.anonymous() as client:
        return client.post("/v1-public/login", json={"username": username, "password": password, **fields})


def bearer(drover, token):
    return drover.anonymous({"Authorization": f"Bearer {token}"})


@dataclass
class Person:
    id: str
    username: str
    token: str
    http: httpx.Client


def make_person(drover, api, username, *global_roles):
    id = ok(api.post("/v3/users", json={"username": username, "password": PASSWORD}))["id"]
    for role in global_roles:
        ok(api.post("/v3/globalrolebindings", json={"globalRoleId": role, "userId": id}))
    token = ok(login(drover, username))["token"]
    return Person(id, username, token, bearer(drover, token))


def make_project(api, name, cluster="local", **fields):
    return ok(api.post("/v3/projects", json={"name": name, "clusterId": cluster, **fields}))["id"]


def add_namespace(api, project, name, **fields):
    cluster = project.partition(":")[0]
    return ok(
        api.post(f"/v3/cluster/{cluster}/namespaces", json={"name": name, "projectId": project, **fields})
    )


def bind(client, person, role, scope):
    """In a cluster or, with an id that holds a colon, in a project."""
    kind = "project" if ":" in scope else "cluster"
    body = {"userId": person.id, "roleTemplateId": role, f"{kind}Id": scope}
    return client.post(f"/v3/{kind}roletemplatebindings", json=body)


def answers(client, path, status=200, timeout=30):
    """Wait for the reconciler to have given, or taken, a right."""
    wait_for(lambda: client.get(path).status_code == status, f"{status} from {path}", timeout=timeout)
