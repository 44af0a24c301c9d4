"""What the Dashboard leaves out because Drover lacks it."""

from playwright.sync_api import expect

from tests.people import answers, bind, ok


def test_the_header_offers_a_kubeconfig_and_no_kubectl_shell(ui, fleet, person):
    user = person("user")
    ok(bind(fleet.api, user, "cluster-member", fleet.id))
    answers(user.http, f"/k8s/clusters/{fleet.id}/v1/nodes/worker-1")
    ui.become(user)
    ui.explore()
    expect(ui.part("btn-download-kubeconfig")).to_be_visible()
    expect(ui.page.locator("#btn-kubectl")).to_have_count(0)
