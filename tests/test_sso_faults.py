"""A provider that lies, fails or changes, which a real one cannot be made to do; and flags that change."""

import json
import secrets
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import httpx
import pytest
from click.testing import CliRunner
from joserfc import jwt
from joserfc.jwk import ECKey, OctKey

from bench.rig.servers import Drover
from bench.rig.waiting import wait_for
from gateway.cli.serve import serve
from gateway.embedded.plane import ControlPlane
from gateway.pki import serving_certificate
from tests.people import answers, bearer, login, ok, refused
from tests.sockets import cached
from tests.sso_rig import CALLBACK, CLIENT_ID, LOGIN, flags, groups_of, me


def new_key(kid):
    return ECKey.generate_key("P-256", {"kid": kid})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers.get("content-length", 0))).decode()))
        status, document = self.server.answer(self.path, form, self.headers)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    do_POST = do_GET

    def log_message(self, *args):
        pass


class Forger(ThreadingHTTPServer):
    """Serves a public client over TLS. A person's subject is also their code and their tokens."""

    def __init__(self, directory):
        super().__init__(("127.0.0.1", 0), Handler)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*serving_certificate(directory, ["127.0.0.1"]))
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.ca = directory / "ca.crt"
        self.key = new_key("first")
        self.down = False
        self.people = {}

    def answer(self, path, form, headers):
        if self.down:
            return 502, "down"
        if path.endswith("openid-configuration"):
            endpoints = {
                f"{name}_endpoint": f"{self.url}/{name}" for name in ("authorization", "token", "userinfo")
            }
            return 200, {"issuer": self.url, "jwks_uri": f"{self.url}/keys", **endpoints}
        if path == "/keys":
            return 200, {"keys": [self.key.as_dict(private=False)]}
        if path == "/userinfo":
            subject = headers["authorization"].removeprefix("Bearer ")
            return 200, {"sub": subject} | self.people[subject].get("userinfo", {})
        subject = form.get("code") or form["refresh_token"]
        person, now = self.people[subject], int(time.time())
        if "error" in person:
            return 400, {"error": person["error"]}
        claims = {"iss": self.url, "aud": form["client_id"], "sub": subject, "iat": now, "exp": now + 60}
        key = person.get("key", self.key)
        header = {"alg": "HS256" if key.key_type == "oct" else "ES256", "kid": key.kid}
        id_token = jwt.encode(header, claims | person["claims"], key)
        return 200, {"access_token": subject, "id_token": id_token, "refresh_token": subject} | person.get(
            "grant", {}
        )

    def log_in(self, drover, subject=None, claims=None, params=None, **person):
        subject = subject or secrets.token_hex(4)
        with drover.anonymous() as browser:
            asked = httpx.URL(browser.get(LOGIN).headers["location"]).params
            self.people[subject] = {"claims": {"nonce": asked["nonce"]} | (claims or {}), **person}
            return browser.get(CALLBACK, params={"code": subject, "state": asked["state"]} | (params or {}))


@pytest.fixture(scope="module")
def forger(tmp_path_factory):
    with Forger(tmp_path_factory.mktemp("forger")) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def drover(forger, tmp_path_factory):
    args = [
        *flags(forger.url),
        f"--oidc-ca={forger.ca}",
        "--oidc-grace-seconds=12",
        "--oidc-admin-group=operators",
        "--oidc-groups-claim=realm.roles",
        "--oidc-scopes=offline_access,roles",
        "--oidc-parameter=prompt=",
        "--oidc-parameter=access_type=offline",
    ]
    directory = tmp_path_factory.mktemp("sso")
    with ControlPlane(directory / "plane") as plane, Drover(plane.kubeconfig, directory, args=args) as server:
        yield server
    assert "Traceback" not in server.log, server.log


def in_groups(*names):
    return {"realm": {"roles": names}}


def session(drover, reply):
    assert reply.is_redirect, reply.text
    return bearer(drover, reply.cookies["R_SESS"])


def test_the_flags_shape_the_request_that_starts_a_login(drover):
    with drover.anonymous() as browser:
        asked = httpx.URL(browser.get(LOGIN).headers["location"]).params
    assert (asked["scope"], asked["access_type"]) == ("openid offline_access roles", "offline")
    assert "prompt" not in asked


@pytest.mark.parametrize(
    ("forgery", "cause"),
    [
        ({"claims": {"iss": "https://other.example.com"}}, "issuer is wrong"),
        ({"params": {"iss": "https://other.example.com"}}, "another issuer"),
        ({"claims": {"aud": "other"}}, "audience is wrong"),
        ({"claims": {"aud": [CLIENT_ID, "other"], "azp": "other"}}, "authorized party is wrong"),
        ({"claims": {"nonce": "other"}}, "nonce is wrong"),
        ({"claims": {"nonce": None}}, "nonce is wrong"),
        ({"claims": {"exp": 1}}, "not valid now"),
        ({"claims": {"sub": ""}}, "subject is wrong"),
        ({"claims": {"sub": "a\nb", **in_groups()}}, "subject must be printable"),
        ({"claims": in_groups(*map(str, range(501)))}, "at most 500 groups"),
        ({"userinfo": {"sub": "other"}}, "same subject"),
        ({"key": new_key("first")}, "signature"),
        ({"key": new_key("unknown")}, "signature"),
        ({"key": OctKey.generate_key(256, {"kid": "first"})}, "signature"),
        ({"grant": {"id_token": "eyJhbGciOiJub25lIn0.e30."}}, "signature"),
        ({"grant": {"id_token": "W10.W10.W10"}}, "signature"),
        ({"grant": {"id_token": None}}, "no ID token"),
    ],
)
def test_a_forged_login_is_refused_with_its_cause(drover, forger, forgery, cause):
    reply = forger.log_in(drover, **forgery)
    assert reply.status_code == 403 and cause in reply.text, reply.text
    assert "R_SESS" not in reply.cookies
    assert cause in drover.log


def test_a_new_key_needs_no_restart_and_retires_the_old(drover, forger):
    assert forger.log_in(drover).is_redirect
    old, forger.key = forger.key, new_key("second")
    assert forger.log_in(drover).is_redirect
    assert "signature" in forger.log_in(drover, key=old).text


def test_groups_that_cannot_be_sent_to_kubernetes_are_left_out(drover, forger):
    with session(drover, forger.log_in(drover, claims=in_groups("a", "b\r\nc: d", " e", "", 7, {}))) as http:
        assert groups_of(http) == ["a"]


def test_a_recheck_reads_userinfo_and_suspends_on_an_answer_about_someone_else(drover, forger):
    with session(drover, forger.log_in(drover, "ann", in_groups("a"))) as http:
        forger.people["ann"] |= {"grant": {"id_token": None}, "userinfo": in_groups("b")}
        wait_for(lambda: groups_of(http) == ["b"], "the new group")
        forger.people["ann"]["userinfo"] = {"sub": "bob"}
        answers(http, "/v3/principals", 401)


def test_a_refusal_in_other_words_suspends_at_once_and_loses_no_token(drover, forger):
    with session(drover, forger.log_in(drover, "bob", in_groups("a"))) as http, drover.client() as api:
        user = f"/v1/management.cattle.io.users/{me(http)['id']}"
        forger.people["bob"]["error"] = "invalid_request"
        wait_for(lambda: not ok(api.get(user))["groupPrincipalIds"], "the groups to go")
        # That read may have been answered by the API server, ahead of the cache that authentication reads.
        cached(drover, ok(api.get(user)))
        refused(http.get("/v3/principals"), 401)
        del forger.people["bob"]["error"]
        answers(http, "/v3/principals")


def test_access_outlasts_an_outage_only_for_the_grace_and_returns_with_the_provider(drover, forger):
    with (
        session(drover, forger.log_in(drover, grant={"refresh_token": None})) as unchecked,
        session(drover, forger.log_in(drover)) as http,
    ):
        forger.down = True
        try:
            assert me(unchecked) and me(http)
            assert "token endpoint answered 502" in forger.log_in(drover).text
            answers(http, "/v3/principals", 401)
            ok(login(drover, "admin", drover.password))
        finally:
            forger.down = False
        answers(http, "/v3/principals")
        refused(unchecked.get("/v3/principals"), 401)
    assert "could not be rechecked" in drover.log and "gave no refresh token" in drover.log


def test_access_and_the_admin_group_follow_the_flags(drover, forger):
    def restart(args):
        drover.stop()
        drover.args = args
        drover.start()

    def admin_groups():
        with drover.client() as api:
            return [
                each["groupPrincipalId"]
                for each in ok(api.get("/v3/globalrolebindings"))["data"]
                if each["groupPrincipalId"]
            ]

    args, reply = drover.args, forger.log_in(drover, claims=in_groups("operators"))
    with session(drover, reply) as http:
        answers(http, "/api/v1/secrets")

    restart([*flags(f"{forger.url}/other"), f"--oidc-ca={forger.ca}"])
    assert admin_groups() == []
    with session(drover, reply) as http:
        refused(http.get("/v3/principals"), 401)
        assert "but --oidc-issuer is" in http.get(LOGIN).text

    forger.down = True
    restart([*args, "--oidc-admin-group=others"])
    assert admin_groups() == ["oidc_group://others"]
    with session(drover, reply) as http:
        assert http.get(LOGIN).status_code == 503
        forger.down = False
        answers(http, "/v3/principals")
        answers(http, "/api/v1/secrets", 403)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--oidc-admin-group=a"], "needs both"),
        (flags("http://id.example.com"), "must be an https URL"),
        ([*flags("https://id.example.com"), "--oidc-grace-seconds=3"], "at least 4 times"),
    ],
)
def test_flags_that_cannot_work_are_refused(args, cause):
    done = CliRunner().invoke(serve, args)
    assert done.exit_code == 2 and cause in done.stderr
