"""The client commands, run as a user runs them."""

import json
import os
import pty
import re
import select
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from bench.rig import objects
from bench.rig.contexts import context, write_contexts
from bench.rig.kube import Kube
from bench.rig.objects import named
from bench.rig.servers import free_port
from bench.rig.waiting import wait_for
from gateway.embedded.plane import ControlPlane
from tests.people import answers, ok
from tests.sockets import cached

DROVER = Path(sys.executable).with_name("drover")
# Sets the window's title, clears the screen with a C1 control, and reverses the text.
HOSTILE = "\x1b]0;owned\x07\x9b2J\u202e[red]"


class Shell:
    """A user with an empty home directory."""

    def __init__(self, home):
        self.env = {"HOME": str(home), "PATH": os.environ["PATH"], "TERM": "xterm", "LANG": "C.UTF-8"}
        self.env["XDG_CONFIG_HOME"] = str(home / "config")

    def run(self, *arguments, stdin="", **env):
        options = {"input": stdin, "capture_output": True, "text": True, "timeout": 90}
        done = subprocess.run([DROVER, *arguments], env=self.env | env, **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def output(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def failure(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.returncode
        return done.stderr

    @contextmanager
    def started(self, *arguments, **streams):
        with subprocess.Popen([DROVER, *arguments], env=self.env, bufsize=0, **streams) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def watching(self, *arguments):
        with self.started("watch", *arguments, stdout=subprocess.PIPE) as process:
            yield Output(process, process.stdout.fileno())


class Output:
    def __init__(self, process, descriptor):
        self.process, self.descriptor, self.read, self.taken = process, descriptor, b"", 0

    def wait(self, text):
        while text.encode() not in self.read[self.taken :]:
            assert select.select([self.descriptor], [], [], 60)[0], (text, self.read)
            more = os.read(self.descriptor, 1 << 16)
            assert more, (text, self.read)
            self.read += more
        self.taken = self.read.index(text.encode(), self.taken) + len(text.encode())

    def events(self, *last):
        """The event, cluster and name of each JSON line, up to the one that has all of `last`."""
        found = []
        while not (found and {*last} <= {*found[-1]}):
            start = self.taken
            self.wait("\n")
            line = json.loads(self.read[start : self.taken])
            name = line.get("object", {}).get("metadata", {}).get("name")
            found.append(tuple(filter(None, (line["event"], line.get("cluster"), name))))
        return found

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0


@pytest.fixture(scope="module")
def shell(drover, tmp_path_factory):
    logged_in = Shell(tmp_path_factory.mktemp("home"))
    logged_in.output(
        "login", drover.url, "--cacert", drover.data_dir / "ca.crt", stdin=f"{drover.password}\n"
    )
    return logged_in


def test_help_loads_neither_the_server_nor_the_client(tmp_path):
    imported = Shell(tmp_path).run("--help", PYTHONPROFILEIMPORTTIME="1").stderr
    modules = {line.rpartition("|")[2].strip() for line in imported.splitlines()}
    assert "gateway.cli.watch" in modules
    assert not modules & {"aiohttp", "numpy", "uvicorn", "websockets", "cryptography", "rich.console"}


def test_login_keeps_a_private_token_for_that_server_only(shell, drover):
    [file] = Path(shell.env["HOME"]).rglob("login.json")
    assert file.stat().st_mode & 0o777 == 0o600
    assert drover.password not in file.read_text()
    assert "local" in shell.output("cluster", "list")
    assert "not logged in" in shell.failure("cluster", "list", DROVER_URL=f"https://127.0.0.1:{free_port()}")
    assert "does not accept the token" in shell.failure("cluster", "list", DROVER_TOKEN="wrong")


def test_login_asks_on_a_terminal_and_trusts_the_default_data_directory(drover, tmp_path):
    shell = Shell(tmp_path)
    assert "--cacert" in shell.failure("login", drover.url, stdin="unsent\n")
    (data := tmp_path / ".local/share/drover").mkdir(parents=True)
    (data / "ca.crt").write_bytes((drover.data_dir / "ca.crt").read_bytes())
    assert "authentication failed" in shell.failure("login", drover.url, "--username=nobody", stdin="wrong\n")
    assert not list(tmp_path.rglob("login.json"))

    ours, theirs = pty.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "start_new_session": True}
    with shell.started("login", drover.url, **streams) as process:
        screen = Output(process, ours)
        for prompt, answer in ("Username", ""), ("Password", drover.password):
            screen.wait(prompt)
            os.write(ours, f"{answer}\n".encode())
        screen.wait("Logged in")
    os.close(ours), os.close(theirs)
    assert drover.password.encode() not in screen.read


def test_watch_carries_on_from_its_file_and_misses_nothing(shell, drover, kube, ns, tmp_path):
    first = kube.create(objects.pod(ns, "first"))
    cached(drover, kube.create(objects.pod(ns, "other", app="search")))
    arguments = "pods", "-n", ns, "-l", "app=billing", "--resume", tmp_path / "place"
    with shell.watching(*arguments) as output:
        assert output.events("synced") == [("create", "first"), ("synced",)]
        output.stop()
    kube.patch(first, {"metadata": {"labels": {"app": "search"}}})
    kube.create(objects.pod(ns, "second"))
    with shell.watching(*arguments) as output:
        assert output.events("second") == [("resumed",), ("remove", "first"), ("create", "second")]


def test_object_text_is_inert_in_the_table_and_in_json(shell, kube, ns):
    pod = objects.pod(ns, "crashing", state="CrashLoopBackOff")
    pod["status"]["containerStatuses"][0]["state"]["waiting"]["message"] = HOSTILE
    kube.create(pod)
    ours, theirs = pty.openpty()
    shell.env["COLUMNS"] = "200"
    with shell.started("watch", "pods", "-n", ns, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        screen = Output(process, ours)
        screen.wait(r"\x1b]0;owned\x07\x9b2J\u202e[red]")
        kube.delete(pod)
        screen.wait("0 shown")
        screen.stop()
    os.close(ours), os.close(theirs)
    assert not any(part.encode() in screen.read for part in ("\x1b]", "\x07", "\x9b", "\u202e"))

    kube.create(pod)
    with shell.watching("pods", "-n", ns) as output:
        output.wait("owned")
    assert output.read.isascii() and b"\x1b" not in output.read


def test_watch_ends_quietly_when_its_reader_leaves(shell):
    with shell.started("watch", "schemas", stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["podd"], "failed to find schema podd"),
        (["pods", "-l", "a in ("], "cannot watch pods"),
        (["pods", "--cluster", "nowhere"], "no cluster 'nowhere'"),
        (["pods", "-o", "table"], "a table needs a terminal; use -o json"),
        (["pods", "-o", "table", "--resume", "place"], "a table cannot go with --resume"),
        (["pods", "--resume", __file__], "was not written by"),
    ],
)
def test_a_watch_that_cannot_start_says_why(shell, arguments, message):
    assert message in shell.failure("watch", *arguments)


def test_kubeconfig_reaches_the_cluster_through_drover(shell, drover, tmp_path):
    (file := tmp_path / "config").write_text(shell.output("kubeconfig"))
    with Kube(file) as through:
        assert str(through.http.base_url).startswith(f"{drover.url}/k8s/clusters/local")
        assert through.exists(named("v1", "Namespace", "default"))


def limited_token(api, cluster):
    return ok(api.post("/v3/tokens", json={"clusterId": cluster}))["token"]


def token_in(kubeconfig):
    return yaml.safe_load(kubeconfig)["users"][0]["user"]["token"]


def test_a_token_limited_to_local_works_by_default(shell, api, drover, kube, ns):
    token = limited_token(api, "local")
    cached(drover, kube.create(objects.pod(ns, "seen")))
    with shell.watching("pods", "-n", ns, "--token", token) as output:
        assert output.events("synced") == [("create", "seen"), ("synced",)]
    assert token_in(shell.output("kubeconfig", "--token", token)) == token


@pytest.fixture(scope="module")
def downstream(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("downstream")) as running:
        yield running


@pytest.fixture
def exec_login(downstream, tmp_path):
    """A kubeconfig whose credential comes from a program."""
    pki = downstream.kubeconfig.with_name("pki")
    status = {
        "clientCertificateData": (pki / "admin.crt").read_text(),
        "clientKeyData": (pki / "admin.key").read_text(),
    }
    version = "client.authentication.k8s.io/v1"
    (reply := tmp_path / "reply").write_text(
        json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})
    )
    plugin = {"apiVersion": version, "command": "cat", "args": [str(reply)], "interactiveMode": "Never"}
    return write_contexts(tmp_path / "exec", {"x": context(downstream.kubeconfig, user={"exec": plugin})})


def test_clusters_are_added_replaced_followed_and_removed(
    shell, api, downstream, exec_login, unique, tmp_path
):
    name, pki = unique("added"), downstream.kubeconfig.with_name("pki")
    in_files = {"client-certificate": str(pki / "admin.crt"), "client-key": str(pki / "admin.key")}
    with_files = write_contexts(tmp_path / "files", {"x": context(downstream.kubeconfig, user=in_files)})
    add, account = (
        ("cluster", "add", name, "--kubeconfig"),
        named("v1", "ServiceAccount", "drover", "drover-system"),
    )

    with (
        Kube(downstream.kubeconfig) as kube,
        shell.watching("namespaces", "-l", name, "--all-clusters") as output,
    ):
        assert "--service-account" in shell.failure(*add, exec_login)
        planned = yaml.safe_load_all(shell.output(*add, exec_login, "--service-account", "--dry-run"))
        assert [each["kind"] for each in planned] == [
            "Namespace",
            "ServiceAccount",
            "ClusterRoleBinding",
            "Secret",
        ]
        assert not kube.exists(account)

        kube.namespace("before", {name: "yes"})
        id = shell.output(*add, with_files).strip()
        output.events("create", id, "before")
        assert "--replace" in shell.failure(*add, with_files)

        assert shell.output(*add, exec_login, "--service-account", "--replace").strip() == id
        assert kube.exists(account)
        kube.namespace("after", {name: "yes"})
        output.events("create", id, "after")
        with shell.watching("namespaces", "-l", name, "--cluster", name) as by_name:
            by_name.events("create", id, "after")
        row = re.compile(rf"^{id} +{name} +\S+ +v1\.\S+ +0\b", re.MULTILINE)
        wait_for(lambda: row.search(shell.output("cluster", "list")), "its version and its count of nodes")

        shell.output("cluster", "remove", name)
        assert ("remove", id, "after") in output.events("remove", id, "before")
        answers(api, f"/v3/clusters/{id}", 404)
        assert "no cluster" in shell.failure("cluster", "remove", name)


def test_a_limited_token_works_by_its_clusters_id_and_is_told_so(shell, api, downstream, unique):
    name = unique("limited")
    with Kube(downstream.kubeconfig) as kube:
        kube.namespace("limited", {name: "yes"})
    id = shell.output("cluster", "add", name, "--kubeconfig", downstream.kubeconfig).strip()
    try:
        wait_for(lambda: name in api.get(f"/k8s/clusters/{id}/v1/namespaces").text, "the namespace's label")
        token = limited_token(api, id)
        with shell.watching("namespaces", "-l", name, "--cluster", id, "--token", token) as output:
            assert output.events("limited")[-1] == ("create", id, "limited")
        assert token_in(shell.output("kubeconfig", id, "--token", token)) == token
        for arguments in (
            ["watch", "pods"],
            ["watch", "pods", "--cluster", name],
            ["watch", "pods", "--all-clusters"],
            ["kubeconfig", name],
        ):
            assert "needs that cluster's id" in shell.failure(*arguments, "--token", token)
    finally:
        shell.output("cluster", "remove", id)
        answers(api, f"/v3/clusters/{id}", 404)
