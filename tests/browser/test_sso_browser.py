"""Single sign-on in Chromium: from the explorer's login page, and for `drover login`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.people import bearer
from tests.sso_rig import me, running_site


@pytest.fixture(scope="module", autouse=True)
def site(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("sso")) as running:
        running.provider.put("ann")
        yield running


@pytest.fixture(autouse=True)
def fonts(strict, site):
    strict.allow("^policy .* https://fonts", r"^404 GET .*/favicon\.ico")


def test_the_explorer_comes_back_to_the_page_that_was_asked_for(site, page, strict):
    strict.allow(r"^401 GET .*/v3/users")
    page.goto(f"{site.drover.url}/v3/users?me=true")
    page.get_by_role("link", name="Log in with single sign-on").click()
    site.provider.fill_in(page, "ann")
    expect(page.get_by_role("cell", name="Ann", exact=True)).to_be_visible()
    assert page.url.startswith(f"{site.drover.url}/v3/users?me=true")


def test_the_command_logs_in_through_the_browser(site, page, tmp_path):
    command = [Path(sys.executable).with_name("drover"), "login", site.drover.url, "--sso"]
    command += ["--cacert", site.drover.data_dir / "ca.crt"]
    # As the browser, echo prints the URL that it is given.
    env = {"PATH": os.environ["PATH"], "HOME": tmp_path, "BROWSER": "echo"}
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as login:
        try:
            page.goto(login.stdout.readline())
            site.provider.fill_in(page, "ann")
            expect(page.get_by_text("go back to the terminal")).to_be_visible()
            said = login.communicate(timeout=30)[1]
        finally:
            login.kill()
    assert login.returncode == 0 and "by single sign-on" in said, said
    [saved] = tmp_path.rglob("login.json")
    with bearer(site.drover, json.loads(saved.read_text())["token"]) as http:
        assert me(http)["principalIds"] == ["oidc_user://ann"]
