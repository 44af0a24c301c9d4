"""Metrics, logs and the audit log."""

import json

import pytest

from bench.rig.kube import rule
from bench.rig.objects import named
from bench.rig.servers import Drover
from bench.rig.waiting import wait_for
from tests.people import PASSWORD, login, make_person, ok
from tests.random_rbac import allowed


@pytest.fixture(scope="module")
def audited(plane, drover, tmp_path_factory):
    directory = tmp_path_factory.mktemp("audited")
    with Drover(plane.kubeconfig, directory, args=[f"--audit-log={directory / 'audit'}"]) as server:
        server.entries = lambda: [json.loads(line) for line in (directory / "audit").read_text().splitlines()]
        yield server


def test_metrics_need_a_right_and_describe_the_process(drover, api, kube, user, as_user):
    assert drover.anonymous().get("/metrics").status_code == 401
    assert as_user.get("/metrics").status_code == 403
    ok(api.get("/v1/namespaces"))
    with kube.grant(user, [{"verbs": ["get"], "nonResourceURLs": ["/metrics"]}]):
        text = wait_for(lambda: (reply := as_user.get("/metrics")).is_success and reply.text, "the grant")
    for sample in (
        'drover_request_seconds_count{api="v1",method="GET",status="200"}',
        'drover_cluster_up{cluster="local"} 1.0',
        'drover_cached_objects{cluster="local",type="namespace"}',
        "drover_loop_lag_seconds_count",
        "drover_sockets",
        "drover_leader",
    ):
        assert sample in text


def test_the_audit_log_says_who_wrote_and_who_read_a_secret(audited, kube, ns, user):
    kube.create(named("v1", "Secret", "key", ns) | {"stringData": {"value": "hunter2"}})
    with kube.grant(user, [rule("get list watch", "secrets")], ns), audited.client(user) as client:
        wait_for(lambda: allowed(kube, user, [], "get", "", "secrets", ns), "the authorizer")
        wait_for(lambda: client.get(f"/v1/secrets/{ns}").is_success, "the grant")
        ok(client.get(f"/v1/secrets/{ns}/key"))
        ok(client.get(f"/api/v1/namespaces/{ns}/secrets/key"))
        ok(client.get("/v1/namespaces"))
        refusal = client.delete(f"/v1/secrets/{ns}/key")
        with audited.websocket(user=user) as socket:
            socket.send(json.dumps({"resourceType": "secret", "namespace": ns}))
            assert json.loads(socket.recv(30))["name"] == "resource.start"
    entries = [entry for entry in audited.entries() if entry.get("impersonating") == user]
    assert [
        (entry["message"], entry.get("secrets") or entry.get("path") or entry["namespace"])
        for entry in entries
    ] == [
        ("secrets listed", [f"{ns}/key"]),
        ("secret read", [f"{ns}/key"]),
        ("request", f"/api/v1/namespaces/{ns}/secrets/key"),
        ("request", f"/v1/secrets/{ns}/key"),
        ("secrets watched", ns),
    ]
    assert {(entry["username"], entry["address"]) for entry in entries} == {("admin", "127.0.0.1")}
    assert (entries[3]["method"], entries[3]["status"]) == ("DELETE", 403)
    assert entries[3]["request"] == refusal.headers["x-request-id"]


def test_the_audit_log_names_the_secrets_and_fields_of_a_summary(audited, ns):
    with audited.client() as api:
        ok(api.post(f"/v1/secrets/{ns}", json={"metadata": {"name": "key"}, "data": {"password": "cA=="}}))
        reply = ok(api.get(f"/v1/secrets/{ns}?summary=data.password&summaryonly"))
    assert (reply["data"], reply["summary"][0]["counts"]) == ([], {"cA==": {"total": 1}})
    [entry] = [entry for entry in audited.entries() if entry.get("secrets") == [f"{ns}/key"]]
    assert (entry["message"], entry["summary"]) == ("secrets listed", ["data.password"])


def test_no_credential_and_no_forged_line_reaches_a_log(audited, unique):
    with audited.client() as api:
        who = make_person(audited, api, unique())
        assert login(audited, PASSWORD, "typed-into-the-wrong-field").status_code == 401
        api.post('/v1/x%0A{"forged":1}?CSRF=csrf-value', json={"password": PASSWORD})
        everything = json.dumps(audited.entries()) + audited.log + api.get("/metrics").text
    for secret in (
        PASSWORD,
        who.token.split(":")[1],
        audited.token.split(":")[1],
        audited.password,
        "csrf-value",
    ):
        assert secret not in everything
    logins = [
        (entry["message"], entry.get("username"))
        for entry in audited.entries()
        if "login" in entry["message"]
    ]
    assert logins[-2:] == [("login", who.username), ("login failed", None)]
    assert not any("forged" in entry for entry in audited.entries())
