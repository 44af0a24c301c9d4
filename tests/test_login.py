"""Sessions, tokens and passwords."""

import base64
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest
import yaml

from bench.rig.kube import Kube
from bench.rig.objects import named
from bench.rig.servers import Drover
from bench.rig.waiting import wait_for
from gateway.embedded.plane import ControlPlane
from gateway.pki import Authority
from gateway.times import format_time, parse_time
from tests.people import PASSWORD, answers, bearer, login, ok, refused

BROWSER = {"User-Agent": "Mozilla/5.0", "Accept": "application/json"}


@pytest.mark.parametrize(
    "path", ["/v1", "/v1/pods", "/v1/counts", "/v3", "/v3/tokens", "/v3/settings", "/v1/search", "/nothing"]
)
def test_no_credential_is_401(drover, path):
    reply = drover.anonymous().get(path)
    assert (reply.status_code, reply.json()["status"]) == (401, "401")
    assert reply.headers["x-api-cattle-auth"] == "false"


@pytest.mark.parametrize("path", ["/api", "/version", "/k8s/clusters/local/api", "/k8s/clusters/c-none0/v1"])
def test_no_credential_reaches_no_cluster(drover, path):
    assert drover.anonymous().get(path).status_code == 401


def test_a_token_works_as_bearer_basic_and_cookie(drover, person):
    who = person()
    name, secret = who.token.split(":")
    basic = base64.b64encode(who.token.encode()).decode()
    for headers in {"Authorization": f"Basic {basic}"}, {"Cookie": f"R_SESS={who.token}"}:
        reply = drover.anonymous(headers).get("/v3/users?me=true")
        assert [user["id"] for user in ok(reply)["data"]] == [who.id]
        assert reply.headers["x-api-cattle-auth"] == "true"
    for wrong in f"{name}:{secret[:-1]}", f"{name}:", "token-zzzzz:" + secret, "token-../x:y", secret:
        assert bearer(drover, wrong).get("/v1").status_code == 401


def test_only_hashes_are_stored(drover, kube, api, person):
    who = person()
    secret = who.token.split(":")[1]
    stored = kube.http.get("/apis/management.cattle.io/v3/tokens").text
    assert who.token.split(":")[0] in stored and secret not in stored
    password = kube.http.get(f"/api/v1/namespaces/cattle-local-user-passwords/secrets/{who.id}").json()
    assert base64.b64decode(password["data"]["password"]).startswith(b"$argon2id$")
    assert PASSWORD not in kube.http.get("/apis/management.cattle.io/v3/users").text
    assert "sha256" not in who.http.get("/v3/tokens").text
    assert secret not in drover.log and PASSWORD not in drover.log


def test_a_browser_session_needs_the_csrf_token_and_ends_at_logout(drover, person):
    who, browser = person(), drover.anonymous(BROWSER)
    body = {"username": who.username, "password": PASSWORD, "responseType": "cookie"}
    reply = browser.post("/v3-public/localProviders/local?action=login", json=body)
    assert (reply.status_code, reply.content) == (200, b"")
    [session] = [cookie for cookie in reply.headers.get_list("set-cookie") if cookie.startswith("R_SESS=")]
    assert {"HttpOnly", "Secure", "SameSite=Lax", "Path=/"} <= set(session.split("; "))
    csrf, token = browser.cookies["CSRF"], browser.cookies["R_SESS"]
    assert re.fullmatch("[0-9a-f]{32}", csrf)

    refused(browser.post("/v3/tokens", json={}), 422, "InvalidCSRFToken")
    refused(browser.post("/v3/tokens", json={}, headers={"X-API-CSRF": "0" * 32}), 422, "InvalidCSRFToken")
    without_cookie = drover.anonymous(BROWSER | {"Cookie": f"R_SESS={token}"})
    refused(without_cookie.post("/v3/tokens", json={}), 422, "InvalidCSRFToken")
    foreign = {"X-API-CSRF": csrf, "Origin": "https://other.example"}
    refused(browser.post("/v3/tokens", json={}, headers=foreign), 403)
    ok(browser.post(f"/v3/tokens?CSRF={csrf}", json={}))

    ok(browser.post("/v1/logout", headers={"X-API-CSRF": csrf}))
    assert "R_SESS" not in browser.cookies
    assert bearer(drover, token).get("/v1").status_code == 401
    assert who.http.get("/v1").status_code == 200


def test_logging_out_everywhere_keeps_api_tokens(drover, person):
    who = person()
    other = ok(login(drover, who.username))["token"]
    key = ok(who.http.post("/v3/tokens", json={}))["token"]
    ok(who.http.post("/v3/tokens?action=logoutAll"))
    assert [bearer(drover, each).get("/v1").status_code for each in (who.token, other, key)] == [
        401,
        401,
        200,
    ]


def test_api_tokens_are_shown_once_expire_and_are_private(drover, kube, person):
    who, other = person(), person("users-manage")
    began, hour = time.time(), 3_600_000
    made = ok(who.http.post("/v3/tokens", json={"description": "ci", "ttl": hour}))
    assert began <= parse_time(made["expiresAt"]) - 3600 <= time.time() + 1
    assert (made["isDerived"], made["ttl"], made["userId"], made["expired"]) == (True, hour, who.id, False)
    assert bearer(drover, made["token"]).get("/v1").status_code == 200
    listed = {token["id"]: token for token in ok(who.http.get("/v3/tokens"))["data"]}
    assert "token" not in listed[made["id"]] and listed[who.token.split(":")[0]]["current"]
    assert len(listed) == 2
    assert (
        made["id"]
        not in other.http.get("/v3/tokens").text + other.http.get("/v1/management.cattle.io.tokens").text
    )
    refused(other.http.delete(f"/v3/tokens/{made['id']}"), 404)
    refused(who.http.delete(f"/v3/tokens/{who.token.split(':')[0]}"), 400)
    kube.patch(named("management.cattle.io/v3", "Token", made["id"]), {"expiresAt": format_time(time.time())})
    answers(bearer(drover, made["token"]), "/v1", 401, timeout=60)


def test_a_tokens_lifetime_is_capped_and_cannot_be_edited(person):
    who = person()
    assert ok(who.http.post("/v3/tokens", json={}))["ttl"] == 129600 * 60_000
    made = ok(who.http.post("/v3/tokens", json={"ttl": 10**15}))
    assert made["ttl"] == 129600 * 60_000
    url, merge = (
        f"/v1/management.cattle.io.tokens/{made['id']}",
        {"Content-Type": "application/merge-patch+json"},
    )
    for change in {"expiresAt": "2999-01-01T00:00:00Z"}, {"userId": "someone"}:
        refused(who.http.patch(url, json=change, headers=merge), 422)
    assert ok(who.http.patch(url, json={"expiresAt": None}, headers=merge))["expiresAt"] == made["expiresAt"]
    refused(who.http.post("/v1/management.cattle.io.tokens", json={"userId": "someone"}), 403)


def test_a_token_for_one_cluster_works_nowhere_else(drover, api):
    scoped = bearer(drover, ok(api.post("/v3/tokens", json={"clusterId": "local"}))["token"])
    for path in "/k8s/clusters/local/version", "/k8s/clusters/local/v1/namespaces", "/v3/clusters/local":
        assert scoped.get(path).status_code == 200
    for path in "/v1/namespaces", "/v3/users", "/version", "/v3/clusters", "/k8s/clusters/c-other/version":
        assert scoped.get(path).status_code == 401


def test_changing_a_password_needs_the_old_one_and_ends_other_sessions(drover, person):
    who = person()
    other = ok(login(drover, who.username))["token"]

    def change(current, new):
        return who.http.post(
            "/v3/users?action=changepassword", json={"currentPassword": current, "newPassword": new}
        )

    for current, new in (
        ("wrong", "a-new-long-password"),
        (PASSWORD, "short"),
        (PASSWORD, PASSWORD),
        (PASSWORD, who.username),
    ):
        refused(change(current, new), 422, "InvalidBodyContent")
    ok(change(PASSWORD, "a-new-long-password"))
    assert login(drover, who.username).status_code == 401
    assert login(drover, who.username, "a-new-long-password").status_code == 201
    assert (who.http.get("/v1").status_code, bearer(drover, other).get("/v1").status_code) == (200, 401)


def test_a_disabled_or_deleted_user_is_out_at_once(drover, kube, api, person):
    who = person("user")
    ok(api.put(f"/v3/users/{who.id}", json={"enabled": False}))
    assert who.http.get("/v1").status_code == 401
    assert login(drover, who.username).status_code == 403
    ok(api.put(f"/v3/users/{who.id}", json={"enabled": True}))
    assert who.http.get("/v1").status_code == 200
    ok(api.delete(f"/v3/users/{who.id}"))
    assert who.http.get("/v1").status_code == 401
    for kind in "tokens", "globalrolebindings":
        assert who.id not in kube.http.get(f"/apis/management.cattle.io/v3/{kind}").text
    assert (
        kube.http.get(f"/api/v1/namespaces/cattle-local-user-passwords/secrets/{who.id}").status_code == 404
    )


def test_guessing_is_throttled_for_that_name_only(drover, person):
    who, other = person(), person()
    # Guesses count as they arrive, so these are in one window however long their hashes take.
    with ThreadPoolExecutor(11) as pool:
        guesses = [pool.submit(login, drover, who.username, "wrong") for _ in range(11)]
        assert any(guess.result().status_code == 429 for guess in as_completed(guesses))
        assert login(drover, who.username).status_code == 429
    assert sorted(guess.result().status_code for guess in guesses) == [401] * 10 + [429]
    assert login(drover, other.username).status_code == 201


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b'{"username": 1, "password": []}', b"[" * 5000])
def test_a_malformed_login_names_its_cause(drover, body):
    assert refused(drover.anonymous().post("/v1-public/login", content=body), 422, "InvalidBodyContent")[
        "message"
    ]


def test_an_oversized_body_is_refused(drover, api):
    refused(drover.anonymous().post("/v1-public/login", content=b" " * 20_000), 413)
    refused(api.post("/v1/configmaps/default", content=iter([b" " * (1 << 20)] * 4)), 413)


def test_a_login_page_reads_a_few_settings_and_writes_none(drover):
    anonymous = drover.anonymous({"Cookie": "R_SESS=token-gone:secret"})
    shown = {
        each["id"]: each["value"] for each in ok(anonymous.get("/v1/management.cattle.io.settings"))["data"]
    }
    assert shown["ui-banners"] == "{}" and "server-url" not in shown
    assert ok(anonymous.get("/v3/settings/ui-pl"))["value"] == "Drover"
    assert anonymous.get("/v3/settings/server-url").status_code == 401
    assert anonymous.put("/v3/settings/ui-pl", json={"value": "x"}).status_code == 401
    assert [each["id"] for each in ok(anonymous.get("/v1-public/authproviders"))["data"]] == ["local"]


def test_settings_fall_back_to_their_default(api, person):
    url = "/v3/settings/ui-issues"
    assert ok(api.put(url, json={"value": "https://issues.example"}))["customized"]
    reset = ok(api.put(url, json={"value": ""}))
    assert (reset["value"], reset["customized"], reset["source"]) == ("", False, "default")
    refused(api.put("/v3/settings/cacerts", json={"value": "x"}), 405)
    refused(api.put("/v3/settings/password-min-length", json={"value": "many"}), 422)
    refused(person("user").http.put(url, json={"value": "x"}), 403)


def test_preferences_belong_to_one_user_in_both_apis(person):
    who, other = person(), person()
    ok(who.http.put("/v1/userpreferences/any", json={"data": {"theme": "dark"}}))
    ok(who.http.post("/v3/preferences", json={"name": "locale", "value": "de"}))
    ok(who.http.delete("/v3/preferences/theme"))
    assert ok(who.http.get("/v1/userpreferences"))["data"][0]["data"] == {"locale": "de"}
    assert ok(other.http.get("/v1/userpreferences"))["data"][0]["data"] is None
    assert ok(who.http.put("/v3/preferences/locale", json={}))["value"] == "de"
    refused(who.http.put("/v3/preferences/theme", json={"value": "light"}), 404)
    ok(who.http.delete("/v3/preferences/locale"))
    assert ok(who.http.get("/v3/preferences"))["data"] == []
    ok(who.http.post("/v3/preferences", json={"name": "locale", "value": "fr"}))
    assert ok(who.http.put("/v1/userpreferences/any", json={"data": {}}))["data"] == {}


def test_preferences_set_at_the_same_time_are_all_kept(person):
    who, values = person(), {f"key{number}": str(number) for number in range(6)}
    with ThreadPoolExecutor(len(values)) as pool:
        bodies = [{"name": name, "value": value} for name, value in values.items()]
        assert all(pool.map(lambda body: ok(who.http.post("/v3/preferences", json=body)), bodies))
    assert ok(who.http.get("/v1/userpreferences"))["data"][0]["data"] == values
    ok(who.http.put("/v1/userpreferences/any", json={"data": {"theme": "dark"}}))
    assert [each["name"] for each in ok(who.http.get("/v3/preferences"))["data"]] == ["theme"]


def test_forwarded_headers_count_for_nothing_by_default(drover, api):
    headers = {"X-Forwarded-Host": "other.example", "X-API-Host": "other.example", "X-API-URL-Prefix": "/x"}
    assert ok(api.get("/v1/counts", headers=headers))["links"]["self"] == f"{drover.url}/v1/counts"
    refused(api.get("/v1/counts", headers={"Host": 'a"b'}), 400)


def test_racing_processes_make_one_admin_and_reset_admin_replaces_every_credential(tmp_path):
    with ControlPlane(tmp_path / "plane", controllers=False) as plane, Kube(plane.kubeconfig) as kube:
        racers = [
            Drover(plane.kubeconfig, tmp_path / str(n), env={"DROVER_BOOTSTRAP_PASSWORD": ""}) for n in (1, 2)
        ]
        try:
            with ThreadPoolExecutor() as pool:
                list(pool.map(Drover.start, racers))

            def shown():
                return re.findall(r"Password: +(\w+) +\(shown", racers[0].log + racers[1].log)

            [password] = wait_for(shown, "the password to be shown", timeout=60)
            [user] = kube.list("management.cattle.io/v3", "User")
            assert user["mustChangePassword"]
            session = ok(login(racers[0], "admin", password))["token"]
            admin = bearer(racers[1], session)
            assert admin.get("/v1").status_code == 200
            answers(admin, "/api/v1/secrets", timeout=60)
            keys = [ok(admin.post("/v3/tokens", json=body))["token"] for body in ({}, {"clusterId": "local"})]
            [held, *_] = kube.list("management.cattle.io/v3", "Token")
            kube.patch(held, {"metadata": {"finalizers": ["example.com/held"]}})

            command = [racers[0].command()[0], "reset-admin", f"--kubeconfig={plane.kubeconfig}"]
            reset = subprocess.run(command, check=True, capture_output=True, text=True)
            [left] = kube.list("management.cattle.io/v3", "Token")
            assert "API tokens" in reset.stderr and left["metadata"]["deletionTimestamp"]
            new = reset.stdout.split()[-1]
            assert [login(racers[1], "admin", each).status_code for each in (password, new)] == [401, 201]
            for token in session, *keys:
                answers(bearer(racers[0], token), "/k8s/clusters/local/v1", 401, timeout=60)
            assert shown() == [password]
        finally:
            for each in racers:
                each.stop()


def test_a_real_ranchers_cluster_is_refused_untouched(tmp_path):
    with ControlPlane(tmp_path / "plane", controllers=False) as plane, Kube(plane.kubeconfig) as kube:
        kube.crd("management.cattle.io", "User", namespaced=False)
        result = subprocess.run(
            Drover(plane.kubeconfig, tmp_path).command(), capture_output=True, text=True, timeout=150
        )
        assert result.returncode == 1 and "--attach" in result.stderr and "Traceback" not in result.stderr
        assert len(kube.list("apiextensions.k8s.io/v1", "CustomResourceDefinition")) == 1


def test_the_dashboards_password_secret_is_hashed_and_never_shown(drover, kube, api, person, unique):
    manager, name = person("users-manage"), unique()
    made = ok(
        manager.http.post(
            "/v1/management.cattle.io.users", json={"username": name, "mustChangePassword": True}
        )
    )
    url = "/v1/secrets/cattle-local-user-passwords"

    def post(user_id):
        data = {"password": base64.b64encode(PASSWORD.encode()).decode()}
        return manager.http.post(url, json={"type": "secret", "metadata": {"name": user_id}, "data": data})

    assert "data" not in ok(post(made["id"]))
    stored = kube.http.get(f"/api/v1/namespaces/cattle-local-user-passwords/secrets/{made['id']}").json()
    assert base64.b64decode(stored["data"]["password"]).startswith(b"$argon2id$")
    assert stored["data"]["password"] not in api.get(url).text
    refused(post(made["id"]), 409)
    refused(post(ok(api.post("/v1/ext.cattle.io.selfuser", json={}))["status"]["userID"]), 403)
    assert manager.http.post("/v1/secrets/default", json={"metadata": {"name": name}}).status_code == 403

    own = bearer(drover, ok(login(drover, name))["token"])
    assert ok(own.get(f"/v1/management.cattle.io.user/{made['id']}"))["mustChangePassword"]
    change = {"userID": made["id"], "newPassword": PASSWORD * 2}
    refused(own.post("/v1/ext.cattle.io.passwordchangerequests", json={"spec": change}), 422)
    ok(
        own.post(
            "/v1/ext.cattle.io.passwordchangerequests", json={"spec": change | {"currentPassword": PASSWORD}}
        )
    )
    assert not ok(own.get(f"/v1/management.cattle.io.user/{made['id']}"))["mustChangePassword"]


def test_a_named_ca_goes_into_kubeconfigs_without_the_key_beside_it(plane, drover, tmp_path):
    authority = Authority(tmp_path, "balancer").files
    (tmp_path / "both.pem").write_text(authority.key.read_text() + authority.cert.read_text())
    with Drover(plane.kubeconfig, tmp_path, args=[f"--tls-ca={tmp_path / 'both.pem'}"]) as server:
        config = yaml.safe_load(
            ok(server.client().post("/v3/clusters/local?action=generateKubeconfig"))["config"]
        )
    assert (
        base64.b64decode(config["clusters"][0]["cluster"]["certificate-authority-data"])
        == authority.cert.read_bytes()
    )
