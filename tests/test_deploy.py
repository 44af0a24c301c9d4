"""The wheel, the Compose file and the chart, each run as far as it goes without a container engine."""

import base64
import json
import os
import re
import shutil
import sys
import tomllib
import zipfile
from contextlib import ExitStack
from pathlib import Path
from subprocess import Popen
from sysconfig import get_path

import pytest
import yaml

from bench.rig.kube import Kube
from bench.rig.objects import named
from bench.rig.servers import Drover, free_port
from bench.rig.waiting import wait_for
from gateway import pki
from gateway.cli.serve import serve
from gateway.embedded.install import install_packages
from gateway.embedded.plane import ControlPlane
from tests.manual import DROVER, ROOT, follow, run
from tests.people import ok

NAMESPACE = "drover-system"
CHART = ROOT / "deploy/chart"
IN_A_POD = """
import pathlib, sys
from gateway.cli import main
from gateway.kube import kubeconfig
kubeconfig.SERVICE_ACCOUNT = pathlib.Path(sys.argv.pop(1))
main()
"""


class Launched(Drover):
    """Started by a command line that the test gives, but on loopback."""

    def __init__(self, line, data_dir, **options):
        super().__init__(None, data_dir, **options)
        self.line = line

    def command(self):
        return [*self.line, f"--listen=127.0.0.1:{self.port}"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("deployed")) as plane:
        yield plane


def test_a_wheel_of_what_the_image_copies_is_whole_and_serves(tmp_path):
    source, venv = tmp_path / "src", tmp_path / "venv"
    source.mkdir()
    copied = re.findall(r"^COPY (?!--)(.+) \S+$", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    for name in " ".join(copied).split():
        assert f"!{name}" in (ROOT / ".dockerignore").read_text().split()
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, source)
    files = {
        str(path.relative_to(source)).replace("schemas/", "drover_schemas/", folder == "schemas")
        for folder in ("gateway", "schemas")
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
    shutil.rmtree(source)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == files

    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(sys.executable, "-m", "pip", "--python", venv, "install", "--no-deps", "--no-compile", wheel)
    # Lends the dependencies, but not the checkout: that is found by a hook which this does not load.
    next(venv.glob("lib/*/site-packages")).joinpath("lent.pth").write_text(get_path("purelib"))
    where = "import gateway, drover_schemas; print(gateway.__file__, drover_schemas.__file__)"
    assert run(venv / "bin/python", "-c", where, cwd=tmp_path).count(str(venv)) == 2

    line = [venv / "bin/drover", "serve", "--no-tls", "--data-dir", tmp_path / "data"]
    with Launched(line, tmp_path) as server, server.client() as admin:
        assert ok(admin.get("/v1/namespaces/default"))["id"] == "default"
        assert ok(admin.get("/v3/clusters/local"))["id"] == "local"
        page = admin.get("/v1", headers={"Accept": "text/html,*/*", "User-Agent": "Mozilla/5.0"}).text
        assert admin.get(re.search(r'src="([^"]+\.js)', page)[1]).is_success


def test_the_compose_services_make_a_drover_with_two_clusters(tmp_path):
    compose = install_packages("docker-compose 5.5.1") / "docker-compose"
    services = json.loads(run(compose, "config", "--format=json", cwd=ROOT))["services"]
    assert [port["host_ip"] for each in services.values() for port in each.get("ports", ())] == ["127.0.0.1"]

    def outside(service, word):
        """Volumes become directories, and other containers become ports on loopback."""
        for volume in services[service]["volumes"]:
            word = word.replace(volume["target"], str(tmp_path / volume["source"]))
        return word.replace(f"{service}:6443", f"localhost:{free_port()}")

    def line(service, words):
        return [outside(service, word) for word in words if word != "--all-interfaces"]

    planes = {}
    with ExitStack() as stack:
        for name in services["drover"]["depends_on"]:
            env = os.environ | {"DROVER_DATA_DIR": outside(name, "/var/lib/drover")}
            planes[name] = stack.enter_context(
                Popen([DROVER, *line(name, services[name]["command"])], env=env)
            )
            stack.callback(planes[name].terminate)
        for name in planes:
            check = line(name, services[name]["healthcheck"]["test"][1:])
            wait_for(lambda check=check: Popen(check).wait() == 0, name, timeout=120, interval=0.1)

        env = {name: outside("drover", value) for name, value in services["drover"]["environment"].items()}
        data_dir = Path(outside("drover", "/var/lib/drover"))
        command = [DROVER, *line("drover", services["drover"]["command"])]
        with Launched(command, data_dir, tls=True, env=env | {"DROVER_DATA_DIR": str(data_dir)}) as server:
            server.password = wait_for(lambda: re.search(r"Password: +(\S+)", server.log), "a password")[1]
            with server.client() as admin:
                ids = {each["name"]: each["id"] for each in ok(admin.get("/v3/clusters"))["data"]}
                paths = [f"/k8s/clusters/{id}/v1/namespaces/default" for id in ids.values()]
                assert ids.keys() == {"local", "downstream"}
                assert len({ok(admin.get(path))["metadata"]["uid"] for path in paths}) == 2
    assert [each.returncode for each in planes.values()] == [0, 0]


@pytest.fixture(scope="module")
def helm_env(cluster, tmp_path_factory):
    return {
        "PATH": f"{install_packages('kubernetes-helm 4.2.0')}:{os.environ['PATH']}",
        "HOME": str(tmp_path_factory.mktemp("home")),
        "KUBECONFIG": str(cluster.kubeconfig),
        "HELM_NAMESPACE": NAMESPACE,
        "IMAGE": "drover",
    }


@pytest.fixture(scope="module")
def admin_of(cluster):
    with Kube(cluster.kubeconfig) as kube:
        yield kube


@pytest.fixture
def release(admin_of, helm_env):
    """The chart, installed as the manual says. Gives a way to change its values."""
    follow("deploy.md", "Helm", cwd=ROOT, env=helm_env)
    level = {"pod-security.kubernetes.io/enforce": "restricted"}
    admin_of.patch(named("v1", "Namespace", NAMESPACE), {"metadata": {"labels": level}})
    yield lambda **values: run(
        "helm", "upgrade", "drover", CHART, "-f-", input=json.dumps(values), env=helm_env
    )
    run("helm", "uninstall", "drover", env=helm_env)


def secret(kube, name):
    stored = kube.get(named("v1", "Secret", name, NAMESPACE))
    return {key: base64.b64decode(value).decode() for key, value in stored["data"].items()}


def pod_spec(kube):
    """The Deployment's, once the API server has admitted a pod of it."""
    spec = kube.get(named("apps/v1", "Deployment", "drover", NAMESPACE))["spec"]["template"]["spec"]
    pod = named("v1", "Pod", "trial", NAMESPACE) | {"spec": spec}
    ok(kube.http.post(f"/api/v1/namespaces/{NAMESPACE}/pods?dryRun=All", json=pod))
    return spec


def as_kubelet(kube, cluster, root):
    """Lays out the pod's files under `root`. Gives its container, arguments and environment."""
    spec = pod_spec(kube)
    [container], volumes = spec["containers"], {each["name"]: each for each in spec["volumes"]}
    files = {
        "account/token": kube.token(NAMESPACE, spec["serviceAccountName"]),
        "account/ca.crt": (cluster.kubeconfig.parent / "pki/cluster-ca.crt").read_text(),
    }
    for mount in container["volumeMounts"]:
        if source := volumes[mount["name"]].get("secret"):
            content, path = secret(kube, source["secretName"]), mount["mountPath"][1:]
            if "subPath" in mount:
                files[path] = content[mount["subPath"]]
            else:
                files |= {f"{path}/{key}": text for key, text in content.items()}
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": cluster.server.split(":")[-1]}
    for each in container["env"]:
        ref = each.get("valueFrom", {}).get("secretKeyRef")
        env[each["name"]] = secret(kube, ref["name"])[ref["key"]] if ref else each["value"]
    args = [each.replace("=/", f"={root}/") for each in container["args"] if not each.startswith("--listen")]
    return container, args, env


def replica(kube, cluster, root):
    container, args, env = as_kubelet(kube, cluster, root)
    tls = container["readinessProbe"]["httpGet"]["scheme"] == "HTTPS"
    line = [sys.executable, "-c", IN_A_POD, root / "account", *args]
    server = Launched(line, root / "var/lib/drover", tls=tls, env=env)
    server.probes = [
        container[f"{kind}Probe"]["httpGet"]["path"] for kind in ("startup", "liveness", "readiness")
    ]
    return server


def test_the_chart_passes_lint_and_has_the_packages_version(helm_env):
    assert "0 chart(s) failed" in run("helm", "lint", "--strict", CHART, env=helm_env)
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
    for value, lack in ("ingress.enabled=true", "ingress.host"), ("oidc.issuer=https://a", "oidc.clientId"):
        assert f"needs {lack}" in run("helm", "template", CHART, "--set", value, env=helm_env, status=1)


def test_the_charts_pods_serve_with_their_service_account_and_one_ca(cluster, admin_of, release, tmp_path):
    made_up = secret(admin_of, "drover")
    first = replica(admin_of, cluster, tmp_path / "first")
    release()
    assert secret(admin_of, "drover") == made_up
    with first, replica(admin_of, cluster, tmp_path / "second") as second:
        with first.client() as admin:
            assert all(admin.get(path).is_success for path in first.probes)
            assert ok(admin.post("/v1/configmaps", json=named("v1", "ConfigMap", "written", "default")))
            config = yaml.safe_load(ok(admin.post("/v3/clusters/local?action=generateKubeconfig"))["config"])
        config["clusters"][0]["cluster"]["server"] = f"{second.url}/k8s/clusters/local"
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        with Kube(tmp_path / "kubeconfig") as through_second:
            assert through_second.exists(named("v1", "ConfigMap", "written", "default"))
    assert "Traceback" not in first.log + second.log

    selector = admin_of.get(named("policy/v1", "PodDisruptionBudget", "drover", NAMESPACE))["spec"][
        "selector"
    ]
    assert (
        admin_of.get(named("v1", "Service", "drover", NAMESPACE))["spec"]["selector"]
        == selector["matchLabels"]
    )
    labels = ",".join(f"{key}={value}" for key, value in selector["matchLabels"].items())
    wait_for(lambda: len(admin_of.list("v1", "Pod", NAMESPACE, labelSelector=labels)) == 2, "two pods")


def test_the_charts_values_become_flags_that_serve_takes(cluster, admin_of, release, tmp_path):
    cert, key = pki.serving_certificate(tmp_path, [])
    content = {"tls.crt": cert.read_text(), "tls.key": key.read_text()}
    admin_of.create(named("v1", "Secret", "certificate", NAMESPACE) | {"stringData": content})
    ingress = {"enabled": True, "host": "drover.example", "secretName": "certificate", "className": "nginx"}
    oidc = {"issuer": "https://id.example", "clientId": "drover", "clientSecret": 'a"b: {c}'}
    oidc |= {
        "groupsClaim": "teams",
        "adminGroup": "ops: #1",
        "scopes": ["openid", "teams"],
        "ca": cert.read_text(),
    }

    def flags():
        _, args, env = as_kubelet(admin_of, cluster, tmp_path)
        assert not any(oidc["clientSecret"] in each for each in args)
        [rule] = admin_of.get(named("networking.k8s.io/v1", "Ingress", "drover", NAMESPACE))["spec"]["rules"]
        [port] = admin_of.get(named("v1", "Service", "drover", NAMESPACE))["spec"]["ports"]
        assert rule["http"]["paths"][0]["backend"]["service"]["port"] == {"name": port["name"]}
        return serve.make_context("serve", args[1:]).params, env

    release(ingress=ingress, trustedProxies=["10.1.0.0/16"], bootstrap={"password": "chosen: 1"}, oidc=oidc)
    given, env = flags()
    assert (given["no_tls"], given["public_url"]) == (True, "https://drover.example")
    assert list(map(str, given["trusted_proxy"])) == ["10.1.0.0/16"]
    assert (given["oidc_issuer"], given["oidc_admin_group"]) == (oidc["issuer"], oidc["adminGroup"])
    assert given["oidc_ca"].read_text() == oidc["ca"]
    assert env["DROVER_BOOTSTRAP_PASSWORD"] == "chosen: 1"
    assert env["DROVER_OIDC_CLIENT_SECRET"] == oidc["clientSecret"]

    release(ingress=ingress, tls={"secretName": "certificate"})
    given, _ = flags()
    assert not given["no_tls"]
    assert [given["tls_cert"].read_text(), given["tls_key"].read_text()] == list(content.values())
