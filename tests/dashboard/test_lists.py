"""The home page, the cluster explorer and its lists, which Drover filters, sorts and pages."""

import re
from urllib.parse import unquote

import pytest
from playwright.sync_api import expect

from bench.rig import objects

MARKUP = "<img src=x onerror=alert(1)><b id=injected>bold</b>"


def test_home_leads_to_both_clusters_and_their_counts(ui, fleet, api):
    ui.open("")
    expect(ui.rows).to_have_count(2)
    expect(ui.row("local")).to_contain_text(re.compile(r"Active.*v1\.\d+\.\d+", re.DOTALL))
    expect(ui.row("production")).to_contain_text(re.compile("Active.*16 cores.*64 GiB", re.DOTALL))
    expect(ui.part(re.compile("^menu-cluster-"))).to_have_count(2)

    ui.row("production").get_by_role("link", name="production").click()
    expect(ui.text("Total Resources")).to_be_visible()
    expect(ui.count("Nodes")).to_have_text("1")
    fleet.kube.create(second := objects.node("worker-2"))
    expect(ui.count("Nodes")).to_have_text("2")
    ui.page.locator(".side-nav").get_by_text("Nodes", exact=True).click()
    ui.shows("worker-1", "worker-2")
    fleet.kube.delete(second)
    ui.shows("worker-1")


def test_drover_pages_sorts_and_searches_a_list(ui, kube, ns):
    names = [f"settings-{number:03}" for number in range(104)]
    for name in names:
        kube.create(objects.named("v1", "ConfigMap", name, ns))
    asked = []
    ui.page.on("request", lambda request: asked.append(unquote(request.url)))

    ui.explore("configmap?q=settings-")
    ui.narrow(ns)
    ui.shows(*names[:100])
    ui.part("pagination-next").click()
    ui.shows(*names[100:])
    ui.part("pagination-first").click()
    ui.shows(*names[:100])
    ui.search("settings-01")
    ui.shows(*names[10:20])
    ui.page.locator("th", has_text=re.compile(r"^\s*Name\b")).click()
    ui.shows(*reversed(names[10:20]))

    lists = [url for url in asked if "/v1/configmaps?" in url]
    assert all("pagesize=100&" in url for url in lists)
    for parameter in "page=2", 'metadata.name~"settings-01"', "sort=-metadata.name", f"namespaces={ns}":
        assert any(parameter in url for url in lists), parameter


def test_a_pod_list_follows_changes_and_shows_a_crash_loop_in_red(ui, fleet, ns):
    fleet.kubelet.run(ns, "steady")
    ui.explore(f"pod?q={ns}")
    ui.shows("steady")
    expect(ui.row("steady").locator(".badge-state")).to_have_class(re.compile("bg-success"))

    crashing = fleet.kubelet.run(ns, "crashing", state="CrashLoopBackOff")
    ui.shows("crashing", "steady")
    badge = ui.row("crashing").locator(".badge-state")
    expect(badge).to_have_text(re.compile("CrashLoopBackOff", re.IGNORECASE))
    expect(badge).to_have_class(re.compile("bg-error"))
    restarts = crashing.object["status"]["containerStatuses"][0]["restartCount"]
    expect(ui.row("crashing").get_by_role("cell", name=str(restarts), exact=True)).to_be_visible()

    fleet.kube.delete(crashing.object)
    ui.shows("steady")


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_an_open_page_is_live_again_after_a_restart(ui, drover, kube, ns, ending):
    def add(name):
        return kube.create(objects.named("v1", "Secret", name, ns))

    first = add("before")
    ui.explore("secret")
    ui.narrow(ns)
    ui.shows("before")
    expect(ui.count("Secrets")).to_have_text("1")
    ui.page.evaluate("window.sameDocument = true")

    getattr(drover, ending)()
    try:
        kube.delete(first)
        add("during-1"), add("during-2")
    finally:
        drover.start()
    ui.shows("during-1", "during-2")
    expect(ui.count("Secrets")).to_have_text("2")

    add("later")
    ui.shows("during-1", "during-2", "later")
    expect(ui.count("Secrets")).to_have_text("3")
    assert ui.page.evaluate("window.sameDocument")


def test_markup_in_objects_and_urls_stays_text(ui, fleet, ns):
    pod = fleet.kubelet.run(ns, "marked", state="CrashLoopBackOff")
    status = pod.object["status"]
    status["containerStatuses"][0]["state"]["waiting"]["message"] = MARKUP
    fleet.kube.patch(pod.object, {"status": status}, "status")
    fleet.kube.patch(pod.object, {"metadata": {"annotations": {"note": MARKUP}}})
    injected = ui.page.locator("#injected, img[src=x]")

    ui.explore(f"pod?q={ns}")
    expect(ui.text(MARKUP)).to_be_visible()
    expect(injected).to_have_count(0)
    ui.link("marked").click()
    expect(ui.text("Annotations")).to_be_visible()
    expect(ui.text(MARKUP)).to_be_visible()
    expect(injected).to_have_count(0)

    ui.strict.allow(r"^404 GET .*/v1/pods/.*onerror")
    ui.explore(f"pod/{ns}/<img src=x onerror=alert(1)>")
    expect(ui.text("<img src=x onerror=alert(1)>")).to_be_visible()
    expect(injected).to_have_count(0)


def test_no_request_leaves_for_another_host(ui, drover):
    sent = []
    ui.page.context.on("request", lambda request: sent.append(request))
    with ui.page.expect_console_message(lambda message: "updates.rancher.io" in message.text):
        ui.open("home")
    expect(ui.rows).to_have_count(2)
    foreign = [each for each in sent if not each.url.removeprefix("blob:").startswith(drover.url)]
    assert [each.url for each in foreign if each.failure != "csp"] == []
