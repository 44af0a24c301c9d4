"""Single sign-on against a real provider, with two Drover processes on one cluster."""

import base64
import hashlib
import json
import secrets
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from bench.rig.servers import Drover
from bench.rig.waiting import wait_for
from tests.people import answers, bearer, ok, refused
from tests.sockets import subscribe
from tests.sso_rig import CALLBACK, CLIENT_SECRET, LOGIN, groups_of, kubectl_with, me, running_site

UI = "https://ui.example.com"
SECRETS = "/api/v1/namespaces/drover-system/secrets"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    args = "--oidc-admin-group=operators", f"--allow-origin={UI}"
    with running_site(tmp_path_factory.mktemp("sso"), *args) as running:
        yield running


@pytest.fixture(scope="module")
def replica(site):
    first = site.drover
    args = [*first.args, f"--public-url={first.url}"]
    with Drover(site.plane.kubeconfig, first.data_dir, tls=True, args=args, env=first.env) as second:
        yield second
    assert "Traceback" not in second.log, second.log


@pytest.fixture
def subject(site, unique):
    """Someone whom the provider knows for the length of a test."""
    name = unique("ann")
    site.provider.put(name)
    yield name
    site.provider.remove(name)


@pytest.fixture
def browser(site):
    with site.drover.anonymous() as client:
        yield client


def pkce():
    verifier = secrets.token_urlsafe(32)
    return verifier, base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")


def audited(server, event):
    lines = [json.loads(line) for line in server.log.splitlines() if '"logger":"audit"' in line]
    return [line for line in lines if line["message"] == event]


def test_a_first_login_makes_a_user_with_the_default_role(site, subject):
    with bearer(site.drover, site.session(subject, "devs", "system:masters", "Équipe Nord")) as http:
        user = me(http)
        review = http.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", json={})
    assert user["id"].startswith("u-") and not user.get("username")
    assert (user["name"], user["principalIds"]) == (subject.title(), [f"oidc_user://{subject}"])
    assert set(ok(review)["status"]["userInfo"]["groups"]) == {
        *("system:authenticated", "system:cattle:authenticated"),
        *("oidc_group://devs", "oidc_group://system:masters", "oidc_group://Équipe Nord"),
    }
    bindings = ok(site.api.get("/v3/globalrolebindings", params={"userId": user["id"]}))["data"]
    assert [each["globalRoleId"] for each in bindings] == ["user"]

    ok(site.api.delete(bindings[0]["links"]["self"]))
    site.session(subject)
    assert ok(site.api.get("/v3/globalrolebindings", params={"userId": user["id"]}))["data"] == []


def test_the_providers_admin_is_not_drovers(site):
    with bearer(site.drover, site.session("admin")) as http:
        assert me(http)["id"] != me(site.api)["id"]
        refused(http.get(SECRETS), 403)
    site.provider.remove("admin")


def test_the_admin_group_gives_the_role_and_only_the_flag_takes_it(site, subject):
    with bearer(site.drover, site.session(subject, "operators")) as http:
        answers(http, SECRETS)
    query = {"groupPrincipalId": "oidc_group://operators"}
    [binding] = ok(site.api.get("/v3/globalrolebindings", params=query))["data"]
    assert "--oidc-admin-group" in refused(site.api.delete(binding["links"]["self"]), 422)["message"]


def test_a_search_offers_a_group_that_nobody_has_brought_yet(site, subject):
    def search(**body):
        return [each["id"] for each in ok(site.api.post("/v3/principals?action=search", json=body))["data"]]

    site.session(subject)
    assert search(name="Night Shift") == ["oidc_group://Night Shift"]
    assert search(name=f"{subject}@example", principalType="user") == [f"oidc_user://{subject}"]


def test_access_follows_a_group_and_ends_with_the_person(site, replica, subject, unique, tmp_path):
    ours, theirs = unique("devs"), unique("ops")
    project, _ = site.project_of(ours), site.project_of(theirs)
    session = site.session(subject, ours)
    pods = f"/api/v1/namespaces/{ours}/pods"
    with bearer(site.drover, session) as http:
        assert [each["id"] for each in ok(http.get("/v3/projects"))["data"]] == [project]
        token = ok(http.post("/v3/tokens", json={}))["token"]
        kubectl = kubectl_with(
            ok(http.post("/v3/clusters/local?action=generateKubeconfig"))["config"], tmp_path
        )
    headers = {"Authorization": f"Bearer {token}"}

    with bearer(replica, token) as script:
        answers(script, pods)
        assert kubectl("get", "pods", "-n", ours).returncode == 0
        assert "Forbidden" in kubectl("get", "pods", "-n", theirs).stderr
        with subscribe(replica, additional_headers=headers) as socket:
            site.provider.put(subject, theirs)
            assert "groups" in socket.closure()[1].reason
        assert groups_of(script) == [theirs]
        refused(script.get(pods), 403)

        with subscribe(replica, additional_headers=headers) as socket:
            site.provider.remove(subject)
            socket.closure()
        answers(script, "/v3/projects", 401)
        assert "logged in" in kubectl("get", "pods", "-n", theirs).stderr
        # Either may be the leader.
        servers = site.drover, replica
        wait_for(lambda: subject in str([audited(s, "access withdrawn") for s in servers]), "the audit entry")

        site.session(subject, ours)
        refused(script.get("/v3/projects"), 401)
    with bearer(site.drover, session) as http:
        refused(http.get("/v3/projects"), 401)


def test_refresh_tokens_rotate_and_reach_no_log(site, subject, browser):
    callback = httpx.URL(site.set_out(browser, subject))
    session = browser.get(callback).cookies["R_SESS"]
    id, seen = me(browser)["id"], set()

    def rotated():
        secret = ok(site.api.get(f"{SECRETS}/oidc-{id}"))
        assert secret["type"] == "drover.cattle.io/credential"
        seen.add(base64.b64decode(secret["data"]["refreshToken"]).decode())
        return len(seen) > 2

    wait_for(rotated, "two rechecks", interval=0.1)
    assert me(browser)["id"] == id
    [entry] = [each for each in audited(site.drover, "login") if each["user"] == id]
    assert (entry["username"], entry["provider"]) == (f"{subject}@example.com", "oidc")
    for secret in *seen, callback.params["code"], session.partition(":")[2], CLIENT_SECRET:
        assert secret not in site.drover.log


def test_first_logins_that_end_on_two_processes_at_once_make_one_user(site, replica, subject, browser):
    callbacks = [site.set_out(browser, subject) for _ in range(2)]
    callbacks[1] = callbacks[1].replace(site.drover.url, replica.url)
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(browser.get, callbacks))
    ids = set()
    for reply in replies:
        with bearer(site.drover, reply.cookies["R_SESS"]) as http:
            ids.add(me(http)["id"])
    [id] = ids
    stored = ok(site.api.get("/apis/management.cattle.io/v3/globalrolebindings"))["items"]
    assert [each["globalRoleName"] for each in stored if each.get("userName") == id] == ["user"]


def test_a_callback_works_once_and_only_in_the_browser_that_set_out(site, subject, browser):
    callback = httpx.URL(site.set_out(browser, subject, returnTo="/v1/pods?limit=1#top"))
    with site.drover.anonymous() as other:
        own_state = httpx.URL(other.get(LOGIN).headers["location"]).params["state"]
        assert "state is not of a login" in other.get(callback).text
        assert "does not accept" in other.get(callback.copy_set_param("state", own_state)).text
        assert "R_SESS" not in other.cookies
    assert browser.get(callback.copy_set_param("state", "0" * 32)).status_code == 400
    assert browser.get(callback).headers["location"] == f"{site.drover.url}/v1/pods?limit=1#top"
    assert browser.get(callback).status_code == 400


def test_abandoned_logins_do_not_pile_up_in_cookies(browser):
    for _ in range(6):
        reply = browser.get(LOGIN)
    assert len(browser.cookies) == 3
    assert reply.headers.get_list("set-cookie")[-1].startswith("__Host-")


def test_a_disabled_user_cannot_log_in(site, subject, browser):
    with bearer(site.drover, site.session(subject)) as http:
        ok(site.api.put(f"/v3/users/{me(http)['id']}", json={"enabled": False}))
    reply = browser.get(site.set_out(browser, subject))
    assert (reply.status_code, reply.text) == (403, "The login failed: this user is disabled\n")


@pytest.mark.parametrize("name", ["returnTo", "errorTo"])
@pytest.mark.parametrize(
    "url",
    [
        "https://other.example.com/",
        "//other.example.com",
        "/\\other.example.com",
        "/\t/other.example.com",
        f"{UI}.other.example.com/",
        f"{UI}@other.example.com/",
        f"{UI}\\@other.example.com/",
        "http://ui.example.com/",
        "http://127.0.0.1:1/",
        "javascript:alert(1)",
        "/\r\nset-cookie: a=b",
        pytest.param("/" + "a" * 2000, id="long"),
    ],
)
def test_a_login_returns_only_to_trusted_origins(browser, name, url):
    assert name in refused(browser.get(LOGIN, params={name: url}), 400)["message"]


def test_a_changed_cookie_cannot_choose_where_a_login_returns(browser):
    trip = json.dumps({"return_to": "/", "error_to": "https://other.example.com/", "verifier": "v"})
    cookie = {"Cookie": f"__Host-sso-abc={base64.urlsafe_b64encode(trip.encode()).decode()}"}
    assert browser.get(CALLBACK, params={"state": "abc", "error": "no"}, headers=cookie).status_code == 400


def test_the_providers_refusal_goes_to_the_page_that_asked_for_it(browser):
    begun = browser.get(LOGIN, params={"returnTo": f"{UI}/", "errorTo": f"{UI}/sorry?a=b"})
    state = httpx.URL(begun.headers["location"]).params["state"]
    reply = browser.get(CALLBACK, params={"state": state, "error": "access_denied"})
    location = httpx.URL(reply.headers["location"])
    assert location.copy_with(query=None) == f"{UI}/sorry"
    assert dict(location.params) == {"a": "b", "err": "the provider refused the login: access_denied"}


@pytest.mark.parametrize("origin", [UI, "http://127.0.0.1:1"])
def test_a_program_trades_the_code_and_its_own_verifier_for_a_token(site, replica, subject, browser, origin):
    verifier, challenge = pkce()
    params = {"returnTo": f"{origin}/sso-callback", "codeChallenge": challenge, "state": "mine"}
    reply = browser.get(site.set_out(browser, subject, **params))
    location = httpx.URL(reply.headers["location"])
    assert (location.copy_with(query=None), location.params["state"]) == (params["returnTo"], "mine")
    assert "R_SESS" not in browser.cookies

    def trade(verifier):
        body = {"type": "genericOIDCProvider", "code": location.params["code"], "code_verifier": verifier}
        return browser.post(f"{replica.url}/v1-public/login", json=body)

    refused(trade("é"), 400)
    refused(trade(pkce()[0]), 403, "LoginRefused")
    with bearer(site.drover, ok(trade(verifier))["token"]) as http:
        assert me(http)["principalIds"] == [f"oidc_user://{subject}"]
    refused(trade(verifier), 403, "LoginRefused")


@pytest.mark.parametrize(
    "url",
    [
        "https://other.example.com/sso-callback",
        "http://127.0.0.1.example.com/sso-callback",
        "http://127.0.0.1:8001/api/v1/namespaces/a/pods/b/proxy/sso-callback",
        "/k8s/clusters/local/api/v1/namespaces/a/pods/b/proxy/sso-callback",
        UI,
    ],
)
def test_a_code_goes_only_to_the_one_path_of_a_trusted_origin(browser, url):
    refused(browser.get(LOGIN, params={"returnTo": url, "codeChallenge": pkce()[1]}), 400)
