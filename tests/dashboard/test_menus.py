"""What the Dashboard leaves out because Drover lacks it."""

import re

from playwright.sync_api import expect

from tests.dashboard.screen import NO_SESSION
from tests.people import PASSWORD, answers, bind, ok


def test_the_header_offers_a_kubeconfig_and_no_kubectl_shell(ui, fleet, person):
    user = person("user")
    ok(bind(fleet.api, user, "cluster-member", fleet.id))
    answers(user.http, f"/k8s/clusters/{fleet.id}/v1/nodes/worker-1")
    ui.become(user)
    ui.explore()
    expect(ui.part("btn-download-kubeconfig")).to_be_visible()
    expect(ui.page.locator("#btn-kubectl")).to_have_count(0)


def test_cluster_management_offers_only_the_clusters_at_each_login(ui, person):
    def manage():
        ui.part("cluster-management-manage-button").click()
        expect(ui.page.locator(".side-nav .nav")).to_have_text(re.compile(r"^\s*Clusters?\s*2\s*$"))
        expect(ui.row("production")).to_be_visible()
        expect(ui.part("cluster-manager-list-create")).to_have_count(0)
        expect(ui.part("menu-cluster-local")).to_be_visible()

    user = person("admin")
    ui.become(user)
    ui.open("home")
    manage()

    ui.strict.allow(NO_SESSION)
    ui.part("nav_header_showUserMenu").click()
    ui.text("Log Out").click()
    ui.log_in(user.username, PASSWORD)
    manage()
