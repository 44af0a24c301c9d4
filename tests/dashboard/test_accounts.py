"""Logging in and out, users, passwords and API keys."""

import base64
import json
import re

import pytest
from playwright.sync_api import expect

from bench.rig import objects
from bench.rig.servers import Drover
from gateway.embedded.plane import ControlPlane
from tests.dashboard.rig import SERVE_DASHBOARD
from tests.dashboard.screen import NO_SESSION, Screen
from tests.people import PASSWORD, answers, bearer, login, ok, refused

NEW_PASSWORD = "purple-monkey-dishwasher"


@pytest.fixture
def new_drover(tmp_path):
    with (
        ControlPlane(tmp_path / "plane", controllers=False) as plane,
        Drover(
            plane.kubeconfig,
            tmp_path / "drover",
            tls=True,
            args=[SERVE_DASHBOARD],
            env={"DROVER_BOOTSTRAP_PASSWORD": ""},
        ) as drover,
    ):
        yield drover


def test_the_first_login_replaces_the_random_password(new_drover, page, strict):
    ui = Screen(page, strict, new_drover)
    random = re.search(r"Password: +(\w+)", new_drover.log)[1]
    # Before it shows the form, the Dashboard tries admin/admin.
    strict.allow(NO_SESSION, "^401 POST .*/v1-public/login")
    # The setup page adds a notification before the Dashboard has made the key to store it with.
    strict.allow("^error Unable to save notification")
    ui.open("")
    expect(ui.part("first-login-message")).to_be_visible()
    ui.part("local-login-password").locator("input").fill(random)
    ui.part("login-submit").click()

    ui.text("Set a specific password to use").click()
    ui.field("New Password").fill(NEW_PASSWORD)
    ui.field("Confirm New Password").fill(NEW_PASSWORD)
    ui.part("setup-agreement").locator(".checkbox-custom").click()
    ui.part("setup-submit").click()
    expect(ui.row("local")).to_contain_text("Active")

    refused(login(new_drover, "admin", random), 401)
    ok(login(new_drover, "admin", NEW_PASSWORD))
    page.reload()
    expect(ui.row("local")).to_be_visible()


def test_a_user_logs_in_and_out(ui, drover, person):
    user = person("user")
    ui.page.context.clear_cookies()
    ui.strict.allow(NO_SESSION, "^401 POST .*/v1-public/login")
    ui.open("")
    ui.log_in(user.username, "not-the-password")
    expect(ui.text("Invalid username or password")).to_be_visible()
    ui.log_in(user.username, PASSWORD)
    ui.page.wait_for_url("**/dashboard/home")
    [session] = [each["value"] for each in ui.page.context.cookies() if each["name"] == "R_SESS"]

    ui.part("nav_header_showUserMenu").click()
    ui.text("Log Out").click()
    expect(ui.text("You have been logged out")).to_be_visible()
    with bearer(drover, session) as old:
        answers(old, "/v1/schemas", 401)


def test_an_admin_makes_a_user_whose_password_is_stored_hashed_and_removes_them(ui, fleet, unique):
    name = unique("ann")
    ui.open("c/local/auth/management.cattle.io.user")
    ui.part("masthead-create").click()
    ui.field("Username").fill(name)
    ui.field("New Password").fill(PASSWORD)
    ui.field("Confirm Password").fill(PASSWORD)
    ui.part("form-save").click()
    expect(ui.row(name)).to_be_visible()

    ok(login(fleet.drover, name))
    [user] = ok(fleet.api.get("/v3/users", params={"username": name}))["data"]
    bindings = ok(fleet.api.get("/v3/globalrolebindings", params={"userId": user["id"]}))["data"]
    assert [each["globalRoleId"] for each in bindings] == ["user"]
    secret = fleet.local.get(objects.named("v1", "Secret", user["id"], "cattle-local-user-passwords"))
    assert [base64.b64decode(value)[:10] for value in secret["data"].values()] == [b"$argon2id$"]
    assert base64.b64encode(PASSWORD.encode()).decode() not in json.dumps(secret)

    ui.act(name, "Disable")
    expect(ui.row(name).locator(".icon-user-xmark")).to_be_visible()
    assert login(fleet.drover, name).is_client_error
    ui.act(name, "Delete")
    ui.part("prompt-remove-input").locator("xpath=descendant-or-self::input").fill(name)
    ui.confirm_removal()
    expect(ui.row(name)).to_have_count(0)


def test_a_user_makes_and_removes_an_api_key(ui, drover, person):
    ui.become(person("user"))
    ui.open("account")
    ui.part("account_create_api_keys").click()
    ui.field("Description").fill("for scripts")
    ui.button("Create").click()
    key = re.search(r"token-\w+:\w+", ui.text(re.compile(r"token-\w+:\w+")).inner_text())[0]
    ui.part("token_done_create_button").click()
    with bearer(drover, key) as script:
        ok(script.get("/v1/schemas"))
        ui.act("for scripts", "Delete")
        ui.confirm_removal()
        expect(ui.row("for scripts")).to_have_count(0)
        answers(script, "/v1/schemas", 401)


def test_a_user_changes_their_password(ui, drover, person):
    ui.become(user := person("user"))
    ui.open("account")
    ui.part("account_change_password").click()
    ui.field("New Password").fill(NEW_PASSWORD)
    ui.field("Confirm Password").fill(NEW_PASSWORD)
    ui.strict.allow(r"^422 POST .*passwordchangerequests")
    ui.field("Current Password").fill("not-the-password")
    ui.button("Apply").click()
    expect(ui.text("the current password is wrong")).to_be_visible()
    ui.field("Current Password").fill(PASSWORD)
    ui.button("Apply").click()
    expect(ui.field("Current Password")).to_have_count(0)
    refused(login(drover, user.username), 401)
    ok(login(drover, user.username, NEW_PASSWORD))
