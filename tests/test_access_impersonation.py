"""Impersonate-* headers on /v1, against what the API server does with the same token and headers."""

import http.client

import httpx
import pytest

from bench.rig import objects
from bench.rig.kube import group, rule, service_account
from bench.rig.waiting import wait_for
from gateway.kube.kubeconfig import from_file
from tests.people import PROMPT_SECONDS

AUTHENTICATION = "authentication.k8s.io"
USER, GROUP, UID, EXTRA = (f"Impersonate-{part}" for part in ("User", "Group", "Uid", "Extra-"))


@pytest.fixture(scope="module")
def home(kube, unique):
    return kube.namespace(unique("imp"))["metadata"]["name"]


@pytest.fixture(scope="module")
def token(kube, drover, home):
    """Of an account that may impersonate a few things. Each of those can list one ConfigMap of its own."""
    account, robot = service_account(home, "default"), f"system:serviceaccount:{home}:robot"
    rules = [
        rule("impersonate", "users", names=[f"{home}-ann"]),
        rule("impersonate", "groups", names=[f"{home}-team", "system:unauthenticated"]),
        rule("impersonate", "uids", AUTHENTICATION, ["1234"]),
        rule("impersonate", "userextras/example.com/scope", AUTHENTICATION, ["read"]),
    ]
    kube.grant(account, rules)
    kube.grant(account, [rule("impersonate", "serviceaccounts")], home)
    readers = {
        "own": account,
        "ann": f"{home}-ann",
        "team": group(f"{home}-team"),
        "robot": robot,
        "robots": group(f"system:serviceaccounts:{home}"),
        "authenticated": group("system:authenticated"),
    }
    grants = []
    for name, subject in readers.items():
        kube.create(objects.config_map(home, name))
        grants.append(kube.grant(subject, [rule("get", "configmaps", names=[name])], home))
    issued = kube.token(home, "default")
    with drover.anonymous({"Authorization": f"Bearer {issued}"}) as client:
        wait_for(lambda: client.get(f"/v1/configmaps/{home}/authenticated").is_success, "the authorizer")
        wait_for(lambda: client.get(f"/v1/configmaps/{home}").json().get("count") == 3, "the cache")
    yield issued
    # A right for everyone would show this namespace's name to every other test's user.
    grants[-1].revoke()
    with drover.client(f"{home}-nobody") as client:
        wait_for(lambda: not client.get("/v1/namespaces").json()["data"], "the revocation")


@pytest.fixture(scope="module")
def direct(plane, token):
    tls = from_file(plane.kubeconfig).anonymous_tls
    headers = {"Authorization": f"Bearer {token}"}
    with httpx.Client(
        base_url=plane.server, verify=tls, headers=headers, timeout=60, trust_env=False
    ) as client:
        yield client


@pytest.fixture(scope="module")
def client(drover, token):
    with drover.anonymous({"Authorization": f"Bearer {token}"}) as opened:
        yield opened


ANN, ROBOT = (USER, "{}-ann"), (USER, "system:serviceaccount:{}:robot")


def filled(headers, home):
    return [(name, value.format(home)) for name, value in headers]


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ([], "authenticated own robots"),
        ([ANN], "ann authenticated"),
        ([ANN, (GROUP, "{}-team")], "ann authenticated team"),
        ([ANN, (GROUP, "system:unauthenticated")], "ann"),
        ([ROBOT], "authenticated robot robots"),
        ([ROBOT, (GROUP, "{}-team")], "authenticated robot team"),
        ([ANN, (UID, "1234")], "ann authenticated"),
        ([ANN, (f"{EXTRA}Example.com%2FScope", "read")], "ann authenticated"),
    ],
)
def test_an_allowed_impersonation_replaces_the_callers_rights(client, direct, home, headers, expected):
    headers = filled(headers, home)
    rows = client.get(f"/v1/configmaps/{home}", headers=headers).json()["data"]
    assert [row["metadata"]["name"] for row in rows] == expected.split()
    for name in "ann", "authenticated", "own", "robot", "robots", "team":
        readable = name in expected.split()
        assert (
            direct.get(f"/api/v1/namespaces/{home}/configmaps/{name}", headers=headers).is_success == readable
        )
        assert client.get(f"/v1/configmaps/{home}/{name}", headers=headers).is_success == readable


@pytest.mark.parametrize(
    ("headers", "named"),
    [
        ([(USER, "bob")], "users"),
        ([(USER, "system:serviceaccount:kube-system:default")], "serviceaccounts"),
        # No service account can have these names, so they are users.
        ([(USER, "system:serviceaccount:{}:a..b")], "users"),
        ([(USER, "system:serviceaccount:{}:" + "a" * 254)], "users"),
        ([ANN, (GROUP, "{}-team"), (GROUP, "system:masters")], "groups"),
        ([ANN, (UID, "5678")], "uids"),
        ([ANN, (f"{EXTRA}example.com%2fscope", "write")], "userextras"),
        ([ANN, (f"{EXTRA}other", "read")], "userextras"),
    ],
)
def test_an_impersonation_with_any_part_not_allowed_is_refused(client, direct, home, headers, named):
    headers = filled(headers, home)
    assert direct.get("/api", headers=headers).status_code == 403
    for path in f"/v1/configmaps/{home}", "/v1/schemas", "/v1/search":
        refused = client.get(path, headers=headers)
        assert (refused.status_code, refused.json()["message"].split()[0]) == (403, named)


@pytest.mark.parametrize(
    "headers",
    [
        [(GROUP, "{}-team")],
        [(UID, "1234")],
        [(USER, "")],
        [ANN, ROBOT],
        [ANN, ("Impersonate-Mood", "calm")],
        [ANN, (EXTRA, "read")],
        [ANN, (f"{EXTRA}a%zz%62", "read")],
        [ANN, (f"{EXTRA}a%ff", "read")],
        [ANN, *[(GROUP, "{}-team")] * 64],
    ],
)
def test_malformed_impersonation_is_never_ignored(client, home, headers):
    assert client.get("/v1/namespaces", headers=filled(headers, home)).status_code == 400


def test_blanks_after_a_service_accounts_name_do_not_make_it_a_user(kube, drover, ns):
    kube.grant(service_account(ns, "default"), [rule("impersonate", "users")])
    authorization = {"Authorization": f"Bearer {kube.token(ns, 'default')}"}

    def status(user):
        # httpx refuses to send such a value.
        connection = http.client.HTTPSConnection("127.0.0.1", drover.port, context=drover.ssl)
        connection.request("GET", "/v1/namespaces", headers=authorization | {USER: user})
        with connection.getresponse() as reply:
            connection.close()
            return reply.status

    wait_for(lambda: status("anyone") == 200, "the right to impersonate users")
    assert status("system:serviceaccount:kube-system:default \t") == 403


def test_losing_the_right_to_impersonate_shows_promptly(kube, drover, ns, user):
    headers = {"Authorization": f"Bearer {kube.token(ns, 'default')}", USER: user}
    with drover.anonymous(headers) as client:
        with kube.grant(service_account(ns, "default"), [rule("impersonate", "users", names=[user])]):
            wait_for(lambda: client.get("/v1/namespaces").is_success, "the right")
        wait_for(
            lambda: client.get("/v1/namespaces").status_code == 403, "the refusal", timeout=PROMPT_SECONDS
        )
