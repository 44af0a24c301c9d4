"""Single sign-on from the unmodified Dashboard's login page."""

import re

import pytest
from playwright.sync_api import expect

from bench.rig.waiting import wait_for
from tests.browser.harness import chromium, page, strict
from tests.manual import ROOT
from tests.people import answers, bearer, ok
from tests.sso_rig import kubectl_with, running_site

__all__ = ["chromium", "page", "strict"]


@pytest.fixture(scope="module", autouse=True)
def site(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("sso"), f"--dashboard={ROOT / 'dashboard/dist'}") as running:
        yield running


@pytest.fixture
def login_page(site, page, strict):
    # What the Dashboard asks for without a session, and the provider's font.
    strict.allow(f"^401 .*{site.drover.port}/", "^policy .* https://fonts", r"^404 GET .*/favicon\.ico")
    page.goto(f"{site.drover.url}/dashboard/")
    page.get_by_role("button", name="Log in with OIDC").click()
    return page


def test_a_person_has_their_groups_project_until_the_provider_removes_them(site, login_page, tmp_path):
    page = login_page
    site.project_of("payments")
    site.project_of("billing")
    site.provider.put("ann", "payments")
    site.provider.fill_in(page, "ann")
    page.wait_for_url("**/dashboard/home")

    [session] = [each["value"] for each in page.context.cookies() if each["name"] == "R_SESS"]
    with bearer(site.drover, session) as http:
        answers(http, "/v1/namespaces/payments")
        kubectl = kubectl_with(
            ok(http.post("/v3/clusters/local?action=generateKubeconfig"))["config"], tmp_path
        )
    assert kubectl("get", "pods", "-n", "payments").returncode == 0
    assert "Forbidden" in kubectl("get", "pods", "-n", "billing").stderr

    page.goto(f"{site.drover.url}/dashboard/c/local/explorer/projectsnamespaces")
    expect(page.get_by_role("link", name="payments", exact=True)).to_be_visible()
    expect(page.locator(".project-name")).to_have_text([re.compile("Project: payments")])
    expect(page.get_by_text("billing")).to_have_count(0)

    site.provider.remove("ann")
    wait_for(lambda: "logged in" in kubectl("get", "pods", "-n", "payments").stderr, "kubectl to be refused")
    page.reload()
    expect(page.get_by_role("button", name="Log in with OIDC")).to_be_visible()


def test_a_refusal_shows_on_the_login_page(login_page):
    login_page.get_by_role("link", name="Cancel").click()
    expect(login_page.get_by_text("the provider refused the login: access_denied")).to_be_visible()
