"""What can be learned of a token, and how far one reaches that is limited to a cluster."""

import base64
import hashlib
import json

import pytest
import yaml

from bench.rig.objects import named
from gateway.management.reconcile import janitor
from tests.in_process import with_management
from tests.people import PASSWORD, answers, bearer, bind, login, ok, refused
from tests.sockets import subscribe

TYPE = "management.cattle.io.token"
LOCAL = "/k8s/clusters/local/v1"


def authorization(token):
    return {"Authorization": f"Bearer {token}"}


def hash_secret(name):
    return named("v1", "Secret", name, "drover-system")


def test_schemas_offer_every_user_a_new_token(person):
    assert ok(person().http.get("/v3/schemas/token"))["collectionMethods"] == ["GET", "POST"]


def test_a_login_is_not_limited_to_a_cluster_that_is_not_there(drover, person):
    refused(login(drover, person().username, responseType="kubeconfig_c-absent"), 422, "InvalidReference")


def test_a_tokens_hash_is_neither_shown_nor_lost(drover, api, kube, person):
    who = person()
    name, secret = who.token.split(":")
    digest, url = hashlib.sha256(secret.encode()).hexdigest(), f"/v1/{TYPE}s/{name}"
    stored = kube.get(hash_secret(name))["data"]["hash"]
    assert base64.b64decode(stored).decode() == f"sha256:{digest}"
    # The last of these is a Kubernetes identity, whose writes pass none of Drover's guards.
    callers = authorization(who.token), drover.headers(), drover.headers("operator", ["system:masters"])
    for n, headers in enumerate(callers):
        client = drover.anonymous(headers)
        with subscribe(drover, additional_headers=headers) as socket:
            socket.watch(TYPE, id=name, snapshot=True)
            frames = socket.until(lambda frame: frame["data"].get("id") == name)
        shown = [frames, ok(client.get(f"/v1/{TYPE}s?sort=hash")), ok(client.get(url))]
        shown.append(ok(client.put(url, json=shown[-1] | {"description": str(n)})))
        assert all(name in text and digest not in text for text in map(json.dumps, shown))
        assert ok(client.get(f"/v1/{TYPE}s?filter=hash~{digest[:8]}"))["data"] == []
    for path in f"/v1/secrets/drover-system/{name}", f"/v1/secrets?filter=metadata.name={name}":
        text = json.dumps(ok(api.get(path)))
        assert name in text and stored not in text
    assert kube.get(hash_secret(name))["data"]["hash"] == stored
    ok(who.http.get("/v1"))


def test_a_hash_goes_with_its_token(kube, person):
    who = person("user")
    made = [ok(who.http.post("/v3/tokens", json={}))["id"] for _ in range(2)]
    names = [*made, who.token.split(":")[0]]
    assert all(kube.exists(hash_secret(name)) for name in names)
    assert who.http.delete(f"/v3/tokens/{made[0]}").is_success
    assert who.http.delete(f"/v1/{TYPE}s/{made[1]}").is_success
    ok(who.http.post("/v1/logout"))
    assert not any(kube.exists(hash_secret(name)) for name in names)


def test_only_the_hashes_of_tokens_that_are_gone_are_swept(plane, drover, kube, person, monkeypatch):
    kept, gone = person(), person()
    name = gone.token.split(":")[0]
    kube.delete({"apiVersion": "management.cattle.io/v3", "kind": "Token", "metadata": {"name": name}})

    def held():
        return [kube.exists(hash_secret(each.token.split(":")[0])) for each in (kept, gone)]

    async def sweep_now_and_later(management):
        await janitor.sweep_hashes(management)
        assert held() == [True, True]
        monkeypatch.setattr(janitor, "ORPHAN_SECONDS", -1)
        await janitor.sweep_hashes(management)

    with_management(plane, sweep_now_and_later)
    assert held() == [True, False]


@pytest.fixture(params=["user", "admin"])
def owner(request, api, person):
    who = person(request.param)
    ok(bind(api, who, "cluster-member", "local"))
    yield who
    ok(api.delete(f"/v3/users/{who.id}"))


def limited(drover, owner):
    made = ok(owner.http.post("/v3/tokens", json={"clusterId": "local"}))
    return made, bearer(drover, made["token"])


def test_a_limited_token_sees_and_deletes_only_itself(drover, owner):
    (own, client), (sibling, _) = limited(drover, owner), limited(drover, owner)
    url = f"{LOCAL}/{TYPE}s"
    assert [each["id"] for each in ok(client.get(url))["data"]] == [own["id"]]
    ok(owner.http.get(f"{LOCAL}/counts"))
    assert ok(client.get(f"{LOCAL}/counts/count"))["counts"][TYPE]["summary"]["count"] == 1
    for other in sibling["id"], owner.token.split(":")[0]:
        refused(client.get(f"{url}/{other}"), 404)
        refused(client.delete(f"{url}/{other}"), 404)
    with subscribe(
        drover, path=f"{LOCAL}/subscribe", additional_headers=authorization(own["token"])
    ) as socket:
        socket.watch(TYPE)
        for each in sibling, own:
            ok(owner.http.put(f"/v3/tokens/{each['id']}", json={"description": "seen"}))
        frames = socket.until(lambda frame: frame["data"].get("description") == "seen")
        assert {frame["data"]["id"] for frame in frames} == {own["id"]}
    ok(client.delete(f"{url}/{own['id']}"))
    refused(client.get(url), 401)


def test_a_limited_token_makes_no_token_and_leaves_the_account_alone(drover, owner, person, unique):
    (own, client), other = limited(drover, owner), person()
    for config in (
        ok(client.post("/v3/clusters/local?action=generateKubeconfig"))["config"],
        ok(client.post(f"{LOCAL}/ext.cattle.io.kubeconfigs", json={"spec": {"clusters": ["local"]}}))[
            "status"
        ]["value"],
    ):
        assert [each["user"] for each in yaml.safe_load(config)["users"]] == [{"token": own["token"]}]
    refused(client.post("/v3/tokens", json={}), 401)
    change = {"newPassword": PASSWORD * 2}
    for path, body in (
        (f"{TYPE}s", {"userId": owner.id}),
        ("ext.cattle.io.passwordchangerequests", {"spec": change | {"currentPassword": PASSWORD}}),
        ("ext.cattle.io.passwordchangerequests", {"spec": change}),
        ("ext.cattle.io.passwordchangerequests", {"spec": change | {"userID": other.id}}),
        ("management.cattle.io.users", {"username": unique()}),
        ("logout?all", {}),
    ):
        refused(client.post(f"{LOCAL}/{path}", json=body), 403)
    refused(client.put(f"{LOCAL}/userpreferences/own", json={"data": {"theme": "dark"}}), 403)
    refused(client.delete(f"{LOCAL}/userpreferences/own"), 403)
    assert len(ok(owner.http.get(f"/v3/tokens?userId={owner.id}"))["data"]) == 2
    ok(login(drover, owner.username))

    answers(client, "/k8s/clusters/local/api/v1/nodes", timeout=60)
    # The Rancher CLI asks this, with its own token, before it uses a kubeconfig again.
    assert not ok(owner.http.get(f"/v3/tokens/{own['id']}"))["expired"]
    ok(client.post(f"{LOCAL}/logout"))
    assert [each.get(LOCAL).status_code for each in (client, owner.http)] == [401, 200]
