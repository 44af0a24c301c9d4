"""One resource at a time: details, edits, deletes, and a pod's logs and shell."""

import re

import pytest
import yaml
from playwright.sync_api import expect

from bench.rig import objects
from bench.rig.waiting import wait_for
from tests.people import ok
from tests.sso_rig import kubectl_with


@pytest.fixture
def deployment(kube, ns):
    """Its pods wait for a scheduler, which these clusters lack."""
    kube.create(objects.config_map(ns, "settings"))
    labels = {"app": "billing"}
    service = {"spec": {"selector": labels, "ports": [{"name": "http", "port": 80}]}}
    kube.create(objects.named("v1", "Service", "front", ns) | service)
    template = {"metadata": {"labels": labels}, "spec": objects.pod(ns, "billing")["spec"]}
    spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
    return kube.create(objects.named("apps/v1", "Deployment", "billing", ns) | {"spec": spec})


def tab(ui, name):
    ui.page.get_by_role("tab", name=name).click()
    return ui.page.get_by_role("tabpanel").filter(visible=True)


def test_detail_pages_lead_to_related_resources(ui, ns, deployment):
    ui.explore(f"apps.deployment/{ns}/billing")
    pods = tab(ui, "Pods").get_by_role("link", name=re.compile("^billing-"))
    expect(pods).to_have_count(2)
    expect(tab(ui, "Services")).to_contain_text("front")
    expect(tab(ui, "Recent Events")).to_contain_text("Scaled up replica set")
    expect(tab(ui, "Related Resources")).to_contain_text(re.compile("ReplicaSet.*billing-", re.DOTALL))

    tab(ui, "Pods")
    pods.first.click()
    expect(tab(ui, "Containers")).to_contain_text("registry.example/shop/billing")
    tab(ui, "Related Resources").get_by_role("link", name="settings").click()
    expect(ui.text("app.properties")).to_be_visible()


def test_a_deployment_is_edited_by_form(ui, kube, ns, deployment):
    ui.explore("apps.deployment")
    ui.narrow(ns)
    ui.shows("billing")
    ui.act("billing", "Edit Config")
    ui.field("Container Image").fill("registry.example/shop/billing:2.0.0")
    ui.field("Replicas").fill("3")
    ui.part("form-save").click()
    expect(ui.row("billing")).to_contain_text("billing:2.0.0")
    spec = kube.get(deployment)["spec"]
    assert spec["replicas"] == 3
    assert spec["template"]["spec"]["containers"][0]["image"].endswith(":2.0.0")


def test_a_config_map_is_made_by_form_and_edited_as_yaml(ui, kube, ns):
    made = objects.named("v1", "ConfigMap", "flags", ns)
    ui.explore("configmap")
    ui.narrow(ns)
    ui.part("masthead-create").click()
    ui.field("Name").fill("flags")
    ui.part("input-kv-item-key-0").first.fill("colour")
    ui.set_yaml("green")
    # The form takes in its rows after 500 ms. The page's timers fire in order, however busy it is.
    ui.page.evaluate("new Promise((done) => setTimeout(done, 600))")
    ui.part("form-save").click()
    expect(ui.row("flags")).to_contain_text("colour")
    assert kube.get(made)["data"] == {"colour": "green"}

    ui.act("flags", "Edit YAML")
    expect(ui.text("apiVersion")).to_be_visible()
    text = ui.yaml()
    ui.strict.allow(r"^422 PUT .*/configmaps/.*/flags")
    ui.set_yaml(text.replace("colour: green", "no spaces: blue"))
    ui.button("Save").click()
    expect(ui.text("a valid config key must consist of")).to_be_visible()
    ui.set_yaml(text.replace("colour: green", "shade: blue"))
    ui.button("Save").click()
    expect(ui.row("flags")).to_contain_text("shade")
    assert kube.get(made)["data"] == {"shade": "blue"}


def test_yaml_is_imported(ui, kube, ns):
    documents = [objects.config_map(ns, "imported"), objects.named("v1", "ServiceAccount", "robot", ns)]
    ui.explore(f"configmap?q={ns}")
    ui.part("header-action-import-yaml").click()
    ui.set_yaml(yaml.safe_dump_all(documents))
    ui.part("import-yaml-import-action").click()
    expect(ui.part("import-yaml-success")).to_have_text("Applied 2 Resources")
    ui.part("import-yaml-close").click()
    expect(ui.row("imported")).to_be_visible()
    assert all(map(kube.exists, documents))


def test_ones_own_delete_shows_without_waiting_for_the_next_notice(ui, api, kube, ns):
    # With notices an hour apart, only Drover's early one for the user's own write can update the list.
    ui.page.add_init_script("""
        const send = WebSocket.prototype.send;
        WebSocket.prototype.send = function (text) {
            send.call(this, text.replace(/"debounceMs":\\d+/, '"debounceMs":3600000'));
        };
    """)
    for name in "one", "two":
        kube.create(objects.named("v1", "Secret", name, ns))
    ui.explore(f"secret?q={ns}")
    ui.shows("one", "two")
    kube.create(objects.named("v1", "Secret", "three", ns))
    ui.shows("one", "three", "two")
    for name, left in ("one", ["three", "two"]), ("two", ["three"]):
        ui.act(name, "Delete")
        ui.confirm_removal()
        ui.shows(*left)
    assert len(ok(api.get(f"/k8s/clusters/{ui.cluster}/v1/secrets/{ns}"))["data"]) == 1


def test_a_deleted_pod_shows_as_terminating_until_it_is_gone(ui, fleet, ns):
    pod = fleet.kubelet.run(ns, "web")
    ui.explore(f"pod?q={ns}")
    ui.act("web", "Delete")
    ui.button("Delete").last.click()
    expect(ui.row("web").locator(".badge-state")).to_have_text("Terminating")
    fleet.kube.delete(pod.object)
    expect(ui.rows).to_have_count(0)


def test_a_pod_has_logs_and_a_shell(ui, fleet, ns):
    pod = fleet.kubelet.run(ns, "web")
    pod.log("listening on :8080")
    ui.explore(f"pod?q={ns}")
    ui.act("web", "View Logs")
    expect(ui.text("listening on :8080")).to_be_visible()
    pod.log("GET /<b>cart</b> 200")
    expect(ui.text("GET /<b>cart</b> 200")).to_be_visible()

    ui.run_in_shell("web", "hostname", "web")

    ui.page.close()
    # The API server notices that a log's reader has left only when it has more to send.
    wait_for(lambda: pod.log("more") or not pod.streams, "both streams to end")


def test_the_downloaded_kubeconfig_works_with_kubectl(ui, tmp_path):
    ui.explore()
    with ui.page.expect_download() as download:
        ui.part("btn-download-kubeconfig").click()
    assert download.value.suggested_filename == "production.yaml"
    kubectl = kubectl_with(download.value.path().read_text(), tmp_path)
    assert kubectl("get", "nodes", "-o", "name").stdout == "node/worker-1\n"
