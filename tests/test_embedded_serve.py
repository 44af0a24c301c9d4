"""`drover serve` with its embedded control plane, as a new user runs it."""

import json
import os
import re
import shutil
import signal
import subprocess

import psutil
import pytest

from bench.rig.objects import named
from bench.rig.servers import Drover
from bench.rig.waiting import wait_for
from tests.manual import DROVER, ROOT, follow, run
from tests.people import answers, login, ok


def survivors(family):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        except psutil.NoSuchProcess:
            return False

    return [each for each in family if alive(each)]


def write(server, name):
    with server.client() as admin:
        return admin.post("/v1/configmaps", json=named("v1", "ConfigMap", name, "default"))


def has(server, name):
    with server.client() as admin:
        return admin.get(f"/v1/configmaps/default/{name}").is_success


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("a home") / ".local/share/drover"
    with Drover(None, data_dir, tls=True, env={"DROVER_BOOTSTRAP_PASSWORD": ""}) as running:
        running.password = wait_for(lambda: re.search(r"Password: +(\S+)", running.log), "a password")[1]
        assert running.token
        yield running
    assert "Traceback" not in running.log, running.log


def test_it_prints_its_url_and_a_request_that_works_when_pasted(server):
    assert f"Drover is serving {server.url}\n" in server.log
    pasted = re.search(r"Try it:\n\n(.+\n.+\n)", server.log)[1]
    listed = json.loads(run("sh", "-c", pasted, env={"no_proxy": "*"}))
    assert "kube-system" in [each["id"] for each in listed["data"]]


def test_the_first_example_of_v1_runs_as_printed(server):
    example = re.search(r"```sh\n(.*?)```", (ROOT / "docs/v1.md").read_text(), re.DOTALL)[1]
    env = {"HOME": server.data_dir.parents[2], "TOKEN": server.token, "no_proxy": "*"}
    listed = json.loads(run("sh", "-ec", example.replace("https://127.0.0.1:9443", server.url), env=env))
    assert (listed["resourceType"], listed["data"]) == ("pod", [])


def test_a_second_process_on_the_directory_is_refused(server):
    printed = run(DROVER, "serve", "--listen=127.0.0.1:0", "--data-dir", server.data_dir, status=1)
    assert "another process is using the control plane" in printed
    ok(write(server, "after-the-second"))


def test_it_recovers_from_the_death_of_its_children(server):
    programs = [each for each in server.processes() if each.name().startswith(("etcd", "kube-"))]
    assert len(programs) == 3
    for each in programs:
        each.kill()
    wait_for(
        lambda: write(server, "after-the-crash").status_code in (201, 409),
        "a write",
        timeout=120,
        interval=0.2,
    )
    with server.client() as admin:
        wait_for(
            lambda: "after-the-crash" in admin.get("/v1/configmaps/default").text, "the cache", interval=0.2
        )


def test_reset_admin_works_beside_it(server):
    with server.client() as earlier:
        password = run(DROVER, "reset-admin", "--data-dir", server.data_dir).split()[-1]
        answers(earlier, "/v1/schemas", 401)
    assert login(server, "admin", server.password).status_code == 401
    server.password, server.token = password, ok(login(server, "admin", password))["token"]


def test_data_survives_kill_9_and_the_manuals_copy_and_no_child_is_left(server, tmp_path):
    ok(write(server, "killed"))
    family = server.processes()
    server.kill()
    wait_for(lambda: not survivors(family), "the children to die")
    server.start()
    assert has(server, "killed")

    ok(write(server, "stopped"))
    family = server.processes()
    assert server.stop() == 0
    assert survivors(family) == []
    follow(
        "operations.md",
        "Copy the embedded data directory",
        cwd=tmp_path,
        env={"HOME": server.data_dir.parents[2]},
    )
    shutil.rmtree(server.data_dir)
    follow("operations.md", "Restore the embedded data directory", cwd=tmp_path, env={"HOME": tmp_path})
    server.data_dir = tmp_path / ".local/share/drover"
    server.start()
    assert has(server, "killed") and has(server, "stopped")
    assert server.log.count("shown only this once") == 1
    wait_for(lambda: "Password:  not shown; if it is lost" in server.log, "a restart's banner")


@pytest.mark.parametrize(
    ("ending", "moment"),
    [(signal.SIGTERM, "control-plane/logs/kube-apiserver.log"), (signal.SIGINT, "ca.crt")],
)
def test_a_signal_during_start_up_leaves_no_child(tmp_path, ending, moment):
    """The file `moment` appears while the control plane starts, or as Drover begins to load."""
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    line = [DROVER, "serve", "--listen=127.0.0.1:0", "--data-dir", tmp_path]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(line, start_new_session=True, text=True, **pipes) as process:
        try:
            wait_for((tmp_path / moment).exists, moment, timeout=120)
            family = psutil.Process(process.pid).children(recursive=True)
        finally:
            # A terminal sends Ctrl-C to the whole group.
            os.killpg(process.pid, ending)
        printed, _ = process.communicate(timeout=30)
    assert family and survivors(family) == []
    assert process.returncode == 0 and "Traceback" not in printed, printed
