"""Backing up, restoring, upgrading and removing Drover, by the steps in docs/operations.md."""

import base64
import json
import shutil
import stat
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest

from bench.rig.kube import Kube
from bench.rig.objects import named
from bench.rig.servers import Drover
from bench.rig.waiting import wait_for
from gateway.embedded.plane import ControlPlane
from tests.manual import DROVER, ROOT, follow, run
from tests.people import add_namespace, answers, bearer, bind, login, make_person, make_project, ok

MANAGEMENT = "management.cattle.io/v3"
RBAC = "rbac.authorization.k8s.io/v1"
ADMISSION = "admissionregistration.k8s.io/v1"
CRD = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
PROJECT_ID = "field.cattle.io/projectId"
DIGEST = "drover.cattle.io/digest"
# Never regenerate this file: it stands for the backups that people already have. A new version gets another.
VERSION_1 = ROOT / "tests/backups/version-1.json"
VERSION_1_TOKEN = "token-wp722:qdqzvbr22kht72hc5p46s2zpx6727rhzzggvhmthk2b4ss98prvrg7"


@contextmanager
def cluster(directory, name, **options):
    with ControlPlane(directory / name, **options) as plane, Kube(plane.kubeconfig) as kube:
        kube.file = shutil.copy(plane.kubeconfig, directory / f"{name}.kubeconfig")
        yield kube


def inventory(kube):
    kinds = [("v1", kind) for kind in ("Namespace", "Secret", "ResourceQuota", "LimitRange", "ConfigMap")]
    kinds += [(RBAC, kind) for kind in ("ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding")]
    kinds += [(ADMISSION, "ValidatingAdmissionPolicy"), (ADMISSION, "ValidatingAdmissionPolicyBinding"), CRD]
    return {
        (each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]): each["metadata"]
        for kind in kinds
        for each in kube.list(*kind)
        if each["metadata"]["name"] != "kube-root-ca.crt"
    }


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """A Drover that has been in use, and a backup taken while it ran."""
    directory = tmp_path_factory.mktemp("backup")
    with ExitStack() as stack:
        kube = stack.enter_context(cluster(directory, "management"))
        remote = stack.enter_context(cluster(directory, "remote"))
        kube.namespace("shop")
        kube.create(named("v1", "ConfigMap", "orders", "shop"))
        kube.namespace("lookalike", labels={"app.kubernetes.io/managed-by": "drover"})
        before = inventory(kube)
        server = stack.enter_context(Drover(kube.file, directory / "data"))
        admin = stack.enter_context(server.client())

        person = make_person(server, admin, "ada", "user")
        stack.callback(person.http.close)
        quota = {"limit": {"pods": "10"}}
        project = make_project(admin, "Shop", resourceQuota=quota, namespaceDefaultResourceQuota=quota)
        kube.patch(named("v1", "Namespace", "shop"), {"metadata": {"annotations": {PROJECT_ID: project}}})
        ok(bind(admin, person, "project-member", project))
        shared = named("v1", "Secret", "shared", project.replace(":", "-"))
        shared["metadata"]["labels"] = {"management.cattle.io/project-scoped-secret": project.split(":")[1]}
        kube.create(shared | {"stringData": {"key": "value"}})
        ok(admin.put("/v3/settings/ui-pl", json={"value": "Acme"}))
        id = ok(admin.post("/v3/clusters", json={"name": "remote", "kubeconfig": remote.file.read_text()}))[
            "id"
        ]
        far = make_project(admin, "Far", id)
        add_namespace(admin, far, "far")
        ok(bind(admin, person, "read-only", far))
        answers(person.http, "/api/v1/namespaces/shop/secrets/shared")
        answers(person.http, f"/k8s/clusters/{id}/api/v1/namespaces/far/pods")
        record = named(MANAGEMENT, "Cluster", id)
        wait_for(lambda: kube.get(record).get("status", {}).get("projectsSeeded"), "its first projects")

        follow("operations.md", "Back up", cwd=directory)
        yield SimpleNamespace(**locals())


def test_a_running_drover_is_neither_restored_over_nor_removed(old):
    backup, here = old.directory / "drover-backup.json", f"--kubeconfig={old.kube.file}"
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    refusal = run(DROVER, "restore", backup, here, status=1)
    assert "already holds a Drover's state" in refusal and "`drover uninstall --leave-clusters`" in refusal
    refusal = run(DROVER, "uninstall", "--yes", here, status=1)
    assert f"still registered: {old.id}. If you will restore a backup" in refusal
    assert refusal.index("--leave-clusters") < refusal.index("drover cluster remove")
    assert "is running" in run(DROVER, "uninstall", "--yes", "--leave-clusters", here, status=1)
    assert "Aborted" in run(DROVER, "uninstall", "--leave-clusters", here, input="n\n", status=1)
    ok(old.person.http.get("/api/v1/namespaces/shop/pods"))


def test_drover_moves_to_another_cluster_and_leaves_the_old_one_as_it_was(old):
    old.server.stop()
    with cluster(old.directory, "new") as new:
        new.namespace("shop")
        follow("operations.md", "Restore", cwd=old.directory)
        again = ["drover-backup.json", "--kubeconfig=new.kubeconfig"]
        run(DROVER, "restore", *again, cwd=old.directory)
        assert "already holds" in run(DROVER, "restore", VERSION_1, again[1], cwd=old.directory, status=1)

        downstream = inventory(old.remote)
        printed = run(DROVER, "uninstall", "--yes", "--leave-clusters", "--kubeconfig", old.kube.file)
        assert printed == "Drover is removed from the cluster.\n"
        after = inventory(old.kube)
        assert inventory(old.remote) == downstream
        assert after.keys() ^ old.before.keys() == {("Secret", "shop", "shared")}
        for key, metadata in old.before.items():
            for field in "uid", "labels", "annotations":
                assert after[key].get(field) == metadata.get(field)

        with Drover(new.file, old.directory / "data") as server, bearer(server, old.person.token) as ada:
            ok(login(server, "ada"))
            answers(ada, "/api/v1/namespaces/shop/secrets/shared")
            answers(ada, f"/k8s/clusters/{old.id}/api/v1/namespaces/far/pods")
            assert ada.get("/api/v1/namespaces/default/pods").status_code == 403
            assert ok(ada.get("/v3/settings/ui-pl"))["value"] == "Acme"
            assert [quota["spec"] for quota in new.list("v1", "ResourceQuota", "shop")] == [
                {"hard": {"pods": "10"}}
            ]
            assert len(new.list(MANAGEMENT, "Project")) == 6
            assert len(new.list(MANAGEMENT, "User")) == 2


def test_a_version_1_backup_opens_is_upgraded_and_can_be_removed(tmp_path):
    with cluster(tmp_path, "management") as kube:
        backup = json.loads(VERSION_1.read_text())
        # The registered cluster of long ago is played by this one.
        [credential] = [each["data"] for each in backup["objects"] if "kubeconfig" in each.get("data", {})]
        credential["kubeconfig"] = base64.b64encode(kube.file.read_bytes()).decode()
        kube.namespace("shop")
        run(DROVER, "restore", "-", "--kubeconfig", kube.file, input=json.dumps(backup))

        users, role = (
            named(*CRD, "users.management.cattle.io"),
            named(MANAGEMENT, "RoleTemplate", "project-member"),
        )
        current, earlier = kube.get(users)["spec"], {"metadata": {"labels": {DIGEST: "earlier"}}}
        kube.patch(
            users,
            earlier | {"spec": {"versions": [current["versions"][0] | {"additionalPrinterColumns": []}]}},
        )
        kube.patch(role, earlier | {"rules": [], "roleTemplateNames": [], "locked": True})
        kube.patch(named(MANAGEMENT, "Setting", "ui-pl"), earlier | {"default": "Earlier"})
        kube.delete(features := named(*CRD, "features.management.cattle.io"))
        wait_for(lambda: not kube.exists(features), "the kind to go")

        with Drover(kube.file, tmp_path / "data") as server, server.client() as admin:
            assert kube.get(users)["spec"] == current
            assert kube.get(role)["locked"]
            assert kube.list(MANAGEMENT, "Feature")
            setting = ok(admin.get("/v3/settings/ui-pl"))
            assert (setting["value"], setting["default"]) == ("Acme", "Drover")
            for token in ok(login(server, "ada"))["token"], VERSION_1_TOKEN:
                with bearer(server, token) as ada:
                    answers(ada, "/api/v1/namespaces/shop/secrets/shared")
            [remote] = ok(admin.get("/v3/clusters?name=remote"))["data"]
            answers(admin, f"/k8s/clusters/{remote['id']}/version")
            ok(admin.delete(remote["links"]["self"]))
            wait_for(lambda: len(kube.list(MANAGEMENT, "Cluster")) == 1, "the cluster to be removed")

        kube.create(named("v1", "ServiceAccount", "of-another-drover", "drover-system"))
        follow("operations.md", "Removing Drover", cwd=tmp_path)
        left = [
            key for key, metadata in inventory(kube).items() if "drover" in json.dumps(metadata.get("labels"))
        ]
        assert left == [("Namespace", None, "drover-system"), ("Secret", "shop", "shared")]

        ranchers = kube.crd("management.cattle.io", "User", namespaced=False)
        for command in ["uninstall", "--yes"], ["backup", "-"]:
            assert "keeps no state" in run(DROVER, *command, "--kubeconfig", kube.file, status=1)
        assert kube.exists(ranchers)


def holding(**obj):
    return json.dumps({"format": "drover-backup", "version": 1, "objects": [obj], "namespaces": {}})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (holding()[:-9], "not a whole backup"),
        ('{"format": "drover-backup", "version": 2}', "has version 2"),
        (
            holding(kind="Secret", metadata={"name": "a", "namespace": "kube-system"}),
            "no part of Drover's state",
        ),
        (holding(kind="ClusterRoleBinding", metadata={"name": "a"}), "no part of Drover's state"),
    ],
    ids=["cut short", "newer", "foreign secret", "foreign kind"],
)
def test_a_file_that_is_no_backup_is_refused_before_anything_starts(tmp_path, text, cause):
    assert cause in run(DROVER, "restore", "-", "--data-dir", tmp_path, input=text, status=1)
    assert list(tmp_path.iterdir()) == []
