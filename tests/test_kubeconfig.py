"""Kubeconfigs are read as kubectl reads them, credentials renew themselves, and errors keep secrets."""

import asyncio
import base64
import contextlib
import json
import ssl
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import psutil
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.rig.contexts import context, write_contexts
from gateway import pki
from gateway.clusters.cluster import CachePolicy
from gateway.clusters.registry import Registry
from gateway.documents import dump_yaml, load_yaml
from gateway.kube import credentials, kubeconfig
from gateway.kube.credentials import RETRY_INTERVAL, CredentialError
from gateway.kube.kubeconfig import KubeconfigError

SECRET = "hunter2"
SERVER = "https://127.0.0.1:6443"
EXEC_V1 = "client.authentication.k8s.io/v1"


def config(user=None, cluster=None, **top):
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "c", "cluster": {"server": SERVER, **(cluster or {})}}],
        "users": [{"name": "u", "user": {"token": SECRET} if user is None else user}],
        "contexts": [{"name": "one", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "one",
    } | top


def login(source):
    return asyncio.run(source.login())


def authorization(source):
    return login(source).headers["Authorization"]


def refusal(function, *arguments):
    with pytest.raises((KubeconfigError, CredentialError)) as caught:
        function(*arguments)
    assert SECRET not in str(caught.value)
    return str(caught.value)


def handshake(client, serving, client_ca=None, host="localhost"):
    """Connect in memory, and give the common name that the server saw, if any."""
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(*serving)
    if client_ca:
        server.load_verify_locations(client_ca)
        server.verify_mode = ssl.CERT_OPTIONAL
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    ends = [client.wrap_bio(down, up, server_hostname=host), server.wrap_bio(up, down, server_side=True)]
    for end in ends * 2:
        with contextlib.suppress(ssl.SSLWantReadError):
            end.do_handshake()
    peer = ends[1].getpeercert()
    return peer and peer["subject"][-1][0][1]


@pytest.fixture
def write(tmp_path):
    def write(*arguments, **top):
        path = tmp_path / "kubeconfig"
        path.write_bytes(dump_yaml(config(*arguments, **top)))
        return path

    return write


@pytest.fixture
def ca(tmp_path):
    return pki.Authority(tmp_path, "ca")


@pytest.fixture
def serving(ca):
    return ca.issue("server", "server", hosts=["localhost"])


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now = time.time()

    monkeypatch.setattr(credentials, "time", lambda: Clock.now)
    return Clock


class Plugin:
    """An exec plugin beside the kubeconfig, which records its runs and prints what `answer` left."""

    def __init__(self, directory):
        self.directory = directory
        self.section = {"apiVersion": EXEC_V1, "command": "./plugin"}
        self.script('echo "$KUBERNETES_EXEC_INFO" >> runs; echo "$1 $REGION" > given; cat answer')

    def script(self, body):
        path = self.directory / "plugin"
        path.write_text(f'#!/bin/sh\ncd "$(dirname "$0")"\n{body}\n')
        path.chmod(0o700)

    def answer(self, expires=None, **status):
        if expires:
            status["expirationTimestamp"] = datetime.fromtimestamp(expires, UTC).isoformat()
        answer = {"apiVersion": EXEC_V1, "kind": "ExecCredential", "status": status}
        (self.directory / "answer").write_text(json.dumps(answer))

    @property
    def runs(self):
        return [json.loads(line) for line in (self.directory / "runs").read_text().splitlines()]


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)


def test_the_cluster_entry_says_where_to_connect(write):
    cluster = {"server": f"{SERVER}/k8s/a/", "tls-server-name": "api", "proxy-url": "http://127.0.0.1:3128"}
    found = kubeconfig.from_file(write(None, cluster))
    assert found.server == f"{SERVER}/k8s/a"
    assert (found.server_name, found.proxy) == ("api", "http://127.0.0.1:3128")


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        ({"token": "abc\n", "exec": None, "as-groups": None}, "Bearer abc"),
        ({"username": "a", "password": "b"}, "Basic YTpi"),
        ({"auth-provider": {"name": "oidc", "config": {"id-token": "abc"}}}, "Bearer abc"),
        ({"token": "abc", "exec": {"apiVersion": EXEC_V1, "command": "./never-run"}}, "Bearer abc"),
    ],
)
def test_each_kind_of_user_gives_its_header(write, user, expected):
    assert authorization(kubeconfig.from_file(write(user))) == expected


def test_no_credential_goes_to_a_server_without_tls(write):
    assert login(kubeconfig.from_file(write(None, {"server": "http://127.0.0.1:8001"}))).headers == {}


def test_a_json_kubeconfig_with_one_context_needs_no_current_context():
    text = json.dumps(config(**{"current-context": None, "preferences": {}}), indent="\t")
    assert authorization(kubeconfig.from_text(text)) == f"Bearer {SECRET}"


def test_one_of_several_contexts_must_be_chosen(write):
    entries = [*config()["contexts"], {"name": "two", "context": {"cluster": "c"}}]
    path = write(contexts=entries, **{"current-context": ""})
    assert kubeconfig.contexts(path) == ["one", "two"]
    assert "one, two" in refusal(kubeconfig.from_file, path)
    assert "no context named 'three'" in refusal(kubeconfig.from_file, path, "three")
    assert login(kubeconfig.from_file(path, "two")).headers == {}


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (config({"token": SECRET, "as": "alice"}), "impersonates its callers"),
        (config({"token": SECRET, "as-groups": ["a"]}), "impersonates its callers"),
        (config({"token": [SECRET]}), "$.users[0].user.token"),
        (config({"token": f"{SECRET}\nX-Other: 1"}), "line break"),
        (config({"token": SECRET, "username": "a"}), "both a token and a username"),
        (config({"tokenFile": SECRET}), "cannot read tokenFile: No such file"),
        (config({"auth-provider": {"name": "gcp"}}), "'gcp' is not supported"),
        (config({"auth-provider": {"name": "oidc"}}), "no id-token"),
        (config({"client-certificate-data": "YQ=="}), "no client-key"),
        (config({"client-certificate-data": "YQ==", "client-key-data": "YQ=="}), "not a matching pair"),
        (config({"client-certificate-data": "YQ==", "client-key-data": SECRET}), "not base64"),
        (config({"exec": {"command": "./a", "apiVersion": "v1alpha1"}}), "apiVersion must be"),
        (
            config({"exec": {"command": "./a", "apiVersion": EXEC_V1, "interactiveMode": "Always"}}),
            "terminal",
        ),
        (config(None, {"server": "127.0.0.1:6443"}), "server must be an https://"),
        (config(None, {"server": f"https://a:{SECRET}@127.0.0.1"}), "may not hold a user"),
        (config(None, {"proxy-url": f"socks4://a:{SECRET}@127.0.0.1"}), "proxy-url must be"),
        (config(None, {"proxy-url": f"socks5://a:{SECRET}%C3%A9@127.0.0.1"}), "all ASCII"),
        (config(None, {"proxy-url": f"socks5://a:{SECRET:x<256}@127.0.0.1"}), "at most 255"),
        (config(None, {"certificate-authority-data": "DATA+OMITTED"}), "--raw"),
        (config(None, {"certificate-authority-data": "YQ=="}), "not a PEM certificate"),
        (config(None, {"certificate-authority-data": "YQ==", "insecure-skip-tls-verify": True}), "keep one"),
        (config(None, {"certificate-authority-data": "YQ==", "certificate-authority": "a"}), "keep one"),
        (config(users=[]), "no user named 'u'"),
        (config(users=config()["users"] * 2), "2 users named 'u'"),
        (config(contexts=None), "no contexts"),
        (config(kind="Secret"), "not a kubeconfig"),
        (SECRET, "not a kubeconfig"),
    ],
)
def test_an_unusable_kubeconfig_is_refused_with_the_cause(tmp_path, document, expected):
    path = tmp_path / "kubeconfig"
    path.write_bytes(dump_yaml(document))
    assert expected in refusal(kubeconfig.from_file, path)


def test_malformed_or_missing_files_are_refused_with_the_cause(tmp_path):
    assert "line 2" in refusal(kubeconfig.from_text, f"users:\n- token: {SECRET}: x")
    assert "several YAML documents" in refusal(kubeconfig.from_text, "a: 1\n---\nb: 2")
    assert "No such file" in refusal(kubeconfig.from_file, tmp_path / "absent")


@pytest.mark.parametrize(
    ("user", "cluster"),
    [
        ({"exec": {"apiVersion": EXEC_V1, "command": "./plugin"}}, {}),
        ({"auth-provider": {"name": "oidc", "config": {"id-token": SECRET}}}, {}),
        ({"tokenFile": "a"}, {}),
        ({"client-certificate": "a"}, {}),
        ({"client-key": "a"}, {}),
        ({}, {"certificate-authority": "a"}),
    ],
)
def test_untrusted_text_may_name_no_file_or_command(user, cluster):
    message = refusal(kubeconfig.from_text, dump_yaml(config(user, cluster)))
    assert f"{next(iter(user | cluster))} cannot be used here" in message


junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8).map(lambda text: text + SECRET),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("name"), inner),
    max_leaves=3,
)
user_fields = st.sampled_from(["token", "username", "password", "client-certificate-data", "client-key-data"])
cluster_fields = st.sampled_from(["server", "proxy-url", "certificate-authority-data", "extensions"])


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.dictionaries(user_fields, junk, max_size=2), st.dictionaries(cluster_fields, junk, max_size=1))
def test_any_field_value_gives_credentials_or_an_error_without_it(user, cluster):
    try:
        found = kubeconfig.from_text(dump_yaml(config(user, {"insecure-skip-tls-verify": True} | cluster)))
    except KubeconfigError as error:
        assert SECRET not in str(error)
    else:
        assert all(value.isprintable() for value in login(found).headers.values())


def test_inlining_needs_none_of_the_files_afterwards(tmp_path, write, ca, serving):
    client = ca.issue("alice", "alice")
    (tmp_path / "token").write_text("abc\n")
    user = {"client-certificate": "alice.crt", "client-key": "alice.key", "tokenFile": "token"}
    spare = {"name": "spare", "user": {"token": SECRET}}
    path = write(None, {"certificate-authority": "ca.crt"}, users=[{"name": "u", "user": user}, spare])
    text = kubeconfig.inline(path, None)
    client.key.unlink()

    found = kubeconfig.from_text(text)
    assert SECRET not in text
    assert load_yaml(text)[0]["current-context"] == "one"
    assert authorization(found) == "Bearer abc"
    assert handshake(login(found).tls, serving, ca.files.cert) == "alice"
    assert handshake(found.anonymous_tls, serving, ca.files.cert) is None


def test_a_server_must_be_signed_by_the_named_authority(tmp_path, write, serving):
    pki.Authority(tmp_path, "other")
    stranger = kubeconfig.from_file(write(None, {"certificate-authority": "other.crt"}))
    with pytest.raises(ssl.SSLCertVerificationError):
        handshake(stranger.anonymous_tls, serving)
    trusting = kubeconfig.from_file(write(None, {"certificate-authority": "ca.crt"}))
    with pytest.raises(ssl.SSLCertVerificationError):
        handshake(trusting.anonymous_tls, serving, host="elsewhere")
    careless = kubeconfig.from_file(write(None, {"insecure-skip-tls-verify": True}))
    assert handshake(careless.anonymous_tls, serving, host="elsewhere") is None


def test_a_bare_certificate_that_go_accepts_is_accepted(ca, serving):
    issuer = x509.load_pem_x509_certificate(ca.files.cert.read_bytes()).subject
    now = datetime.now(UTC)
    bare = (
        x509.CertificateBuilder(
            issuer, x509.Name.from_rfc4514_string("CN=bare"), pki.private_key(serving.key).public_key(), 1
        )
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(pki.private_key(ca.files.key), hashes.SHA256())
    )
    serving.cert.write_bytes(bare.public_bytes(serialization.Encoding.PEM))
    for anchor in (ca.files.cert, serving.cert):
        cluster = {"certificate-authority-data": base64.encodebytes(anchor.read_bytes()).decode()}
        assert (
            handshake(kubeconfig.from_text(dump_yaml(config(None, cluster))).anonymous_tls, serving) is None
        )


def test_files_are_read_again_every_minute(tmp_path, write, clock, ca, serving):
    token = tmp_path / "token"
    token.write_text("first\n")
    ca.issue("client", "alice")
    user = {"tokenFile": "token", "client-certificate": "client.crt", "client-key": "client.key"}
    found = kubeconfig.from_file(write(user, {"certificate-authority": "ca.crt"}))
    first = login(found)

    token.write_text("second\n")
    assert login(found) is first
    clock.now += 61
    assert authorization(found) == "Bearer second"
    assert login(found).tls is first.tls

    ca.issue("client", "bob")
    clock.now += 61
    assert handshake(login(found).tls, serving, ca.files.cert) == "bob"

    token.unlink()
    clock.now += 61
    assert authorization(found) == "Bearer second"
    found.reject(login(found))
    assert "cannot read tokenFile" in refusal(login, found)


def test_a_pod_uses_its_service_account(tmp_path, monkeypatch, clock, serving):
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    assert "not a pod" in refusal(kubeconfig.in_cluster)

    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "443")
    (tmp_path / "token").write_text("first")
    found = kubeconfig.in_cluster()
    assert found.server == "https://[::1]:443"
    assert handshake(found.anonymous_tls, serving) is None
    (tmp_path / "token").write_text("rotated")
    clock.now += 61
    assert authorization(found) == "Bearer rotated"


def test_a_plugin_runs_once_for_many_callers_with_what_it_asked_for(tmp_path, write, plugin):
    plugin.answer(token="abc")
    section = {"args": ["get"], "env": [{"name": "REGION", "value": "north"}], "provideClusterInfo": True}
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
    found = kubeconfig.from_file(write({"exec": plugin.section | section}, {"extensions": [extension]}))

    async def crowd():
        impatient = asyncio.create_task(found.login())
        await asyncio.sleep(0)
        impatient.cancel()
        return await asyncio.gather(*(found.login() for _ in range(20)))

    assert {each.headers["Authorization"] for each in asyncio.run(crowd())} == {"Bearer abc"}
    spec = {"interactive": False, "cluster": {"server": SERVER, "config": {"audience": "a"}}}
    assert plugin.runs == [{"apiVersion": EXEC_V1, "kind": "ExecCredential", "spec": spec}]
    assert (tmp_path / "given").read_text() == "get north\n"


def test_a_plugins_token_is_renewed_before_it_expires_and_nobody_waits(write, plugin, clock):
    plugin.answer(token="first", expires=clock.now + 900)
    found = kubeconfig.from_file(write({"exec": plugin.section}))

    async def scenario():
        first = await found.login()
        plugin.answer(token="second", expires=clock.now + 1800)
        clock.now += 850
        assert await found.login() is first
        async with asyncio.timeout(60):
            while await found.login() is first:
                await asyncio.sleep(0.01)

    asyncio.run(scenario())
    assert authorization(found) == "Bearer second"
    assert len(plugin.runs) == 2


def test_a_plugins_certificate_is_renewed(write, plugin, clock, ca, serving):
    found = kubeconfig.from_file(write({"exec": plugin.section}, {"certificate-authority": "ca.crt"}))
    for name in ("alice", "bob"):
        cert, key = (path.read_text() for path in ca.issue(name, name))
        plugin.answer(clientCertificateData=cert, clientKeyData=key, expires=clock.now + 900)
        assert handshake(login(found).tls, serving, ca.files.cert) == name
        clock.now += 901


def test_rejections_renew_a_login_at_a_limited_rate(write, plugin, clock):
    plugin.answer(token="abc")
    found = kubeconfig.from_file(write({"exec": plugin.section}))
    stale = login(found)
    for _ in range(10):
        found.reject(login(found))
    assert len(plugin.runs) == 2

    clock.now += RETRY_INTERVAL
    login(found)
    clock.now += RETRY_INTERVAL
    found.reject(stale)
    login(found)
    assert len(plugin.runs) == 3


def test_a_failed_plugin_recovers_without_a_restart(write, plugin, clock):
    found = kubeconfig.from_file(write({"exec": plugin.section}))
    assert "exit status 1" in refusal(login, found)
    plugin.answer(token="abc")
    assert "exit status 1" in refusal(login, found)
    clock.now += RETRY_INTERVAL
    assert authorization(found) == "Bearer abc"


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (SECRET, "not an ExecCredential"),
        ({"apiVersion": "other", "status": {"token": SECRET}}, "did not answer in"),
        ({"apiVersion": EXEC_V1, "status": {}}, "neither a token nor a certificate"),
        ({"apiVersion": EXEC_V1, "status": {"clientKeyData": SECRET}}, "not both"),
    ],
)
def test_a_plugins_bad_answer_is_named_but_not_quoted(tmp_path, write, plugin, output, expected):
    (tmp_path / "answer").write_text(json.dumps(output))
    assert expected in refusal(login, kubeconfig.from_file(write({"exec": plugin.section})))


def test_a_missing_plugin_gives_its_install_hint(write):
    section = {"apiVersion": EXEC_V1, "command": "./absent", "installHint": "Ask your admin for it."}
    assert "not found. Ask your admin for it." in refusal(
        login, kubeconfig.from_file(write({"exec": section}))
    )


def test_a_plugin_that_hangs_is_killed(tmp_path, write, plugin, monkeypatch):
    monkeypatch.setattr(credentials, "RENEWAL_TIMEOUT", 3)
    plugin.script("echo $$ > pid; sleep 60")
    assert "no answer within 3 s" in refusal(login, kubeconfig.from_file(write({"exec": plugin.section})))
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


def test_reading_a_kubeconfig_does_not_pay_for_importing_cryptography():
    code = "import sys, gateway.kube.kubeconfig; print('cryptography' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_context_that_cannot_be_attached_is_named_in_the_log(plane, tmp_path, caplog):
    broken = context(plane.kubeconfig, user={"tokenFile": "missing"})
    file = write_contexts(tmp_path / "contexts", {"east": context(plane.kubeconfig), "west": broken})

    async def attached():
        registry = Registry(kubeconfig.from_file(plane.kubeconfig), CachePolicy())
        try:
            registry.attach(file)
            return [cluster.name for cluster in registry.clusters.values()]
        finally:
            await registry.close()

    assert asyncio.run(attached()) == ["local", "east"]
    assert f"Leaving out the context 'west': kubeconfig {file}: cannot read tokenFile" in caplog.text
