"""Each extension, as the explorer shows it."""

import json

import pytest
from playwright.sync_api import expect

from bench.rig.objects import named
from tests import test_extension_apisix as apisix
from tests.browser.harness import log_in
from tests.browser.test_explorer import button, go_live, link, submit
from tests.custom_kinds import kinds
from tests.sockets import cached, shown, withdrawn

TYPES = "route.openshift.io.route", "apisix.effectiveupstream", "knative.destination", "kubeadm.config"


@pytest.fixture(scope="module", autouse=True)
def ecosystems(kube, drover):
    with kinds(
        kube, "route.openshift.io/Route", "apisix.apache.org/ApisixRoute", "eventing.knative.dev/Broker"
    ):
        data = {"ClusterConfiguration": "kubernetesVersion: v1.34.3"}
        config = kube.create(named("v1", "ConfigMap", "kubeadm-config", "kube-system") | {"data": data})
        try:
            for type in TYPES:
                shown(drover, type)
            yield
        finally:
            kube.delete(config)
    withdrawn(drover, *TYPES)


@pytest.fixture
def visit(page, drover):
    """Opens a type from the list of them all."""
    log_in(page, drover)
    page.goto(f"{drover.url}/v1")
    return lambda type: page.locator(f'.type[title="{type}"]').click()


def test_a_route_has_its_state(drover, kube, page, visit, ns):
    refused = {"ingress": [{"conditions": [{"type": "Admitted", "status": "False"}]}]}
    cached(drover, kube.create(named("route.openshift.io/v1", "Route", "web", ns) | {"status": refused}))
    visit("route.openshift.io.route")
    expect(page.locator("td .state.error")).to_have_text("rejected")


def test_an_effective_upstream_is_listed_and_opened(drover, kube, page, visit, ns):
    for obj in apisix.service(ns), apisix.endpoints(ns, n7=True), apisix.route(ns, 80):
        cached(drover, kube.create(obj))
    visit("apisix.effectiveupstream")
    go_live(page)
    page.locator("td.name a", has_text=f"{ns}_httpbin_80").click()
    expect(page.get_by_role("main")).to_contain_text("10.0.0.7")


def test_the_join_command_has_a_form(page, visit, strict):
    strict.allow("^422 POST .*joinCommand")
    visit("kubeadm.config")
    link(page, "cluster").click()
    button(page, "joinCommand").click()
    page.get_by_label("ttl").fill("never")
    submit(page)
    expect(page.get_by_role("dialog")).to_contain_text("ttl must be a positive duration")


def test_a_destination_is_resolved_from_a_form(kube, page, visit, ns):
    kube.create(
        named("eventing.knative.dev/v1", "Broker", "b", ns) | {"status": {"address": {"url": "http://h"}}}
    )
    visit("knative.destination")
    button(page, "resolve").click()
    ref = {"apiVersion": "eventing.knative.dev/v1", "kind": "Broker", "name": "b", "namespace": ns}
    page.get_by_label("destination", exact=True).fill(json.dumps({"ref": ref, "uri": "/init"}))
    submit(page)
    expect(page.get_by_role("dialog")).to_contain_text("http://h/init")
