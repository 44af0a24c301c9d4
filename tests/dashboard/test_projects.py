"""Projects, their namespaces and members, and what the Dashboard offers to each role."""

import pytest
from playwright.sync_api import expect

from bench.rig import objects
from tests.people import add_namespace, answers, bind, make_project, ok


@pytest.fixture
def member(ui, fleet, person, unique):
    """Logs in someone with a role in a new project, and gives its namespace, which runs the pod `web`."""

    def join(role):
        name, user = unique("team"), person("user")
        project = make_project(fleet.api, name, fleet.id)
        add_namespace(fleet.api, project, name)
        answers(fleet.api, f"/k8s/clusters/{fleet.id}/v1/serviceaccounts/{name}/default")
        fleet.kubelet.run(name, "web").log("ready")
        ok(bind(fleet.api, user, role, project))
        answers(user.http, f"/k8s/clusters/{fleet.id}/v1/pods/{name}/web")
        ui.become(user)
        return name

    return join


def group(ui, project):
    return ui.page.locator("tr.group-row", has_text=project)


def test_a_project_gets_a_namespace_and_a_member(ui, fleet, person, unique):
    name, user = unique("shop"), person("user")
    ui.explore("projectsnamespaces")
    ui.part("masthead-create").click()
    ui.field("Name").fill(name)
    ui.part("form-save").click()

    group(ui, name).get_by_text("Create Namespace").click()
    ui.field("Name").fill(f"{name}-web")
    ui.part("form-save").click()
    expect(ui.page.locator("tbody", has=group(ui, name))).to_contain_text(f"{name}-web")

    ui.act(group(ui, name), "Edit Config")
    ui.field("Description").fill("The shop")
    ui.part("add-item").click()
    ui.choose(ui.page.locator(".select-principal"), user.username, typed=user.username)
    ui.page.locator(".modal-container").get_by_role("button", name="Add").click()
    ui.part("form-save").click()
    expect(group(ui, name)).to_contain_text("The shop")
    answers(user.http, f"/k8s/clusters/{fleet.id}/v1/serviceaccounts/{name}-web/default")


def test_a_cluster_member_is_added_and_removed(ui, fleet, person):
    user, node = person("user"), f"/k8s/clusters/{fleet.id}/v1/nodes/worker-1"
    ui.explore("members")
    ui.part("button-cluster-member-add").click()
    ui.choose(ui.page.locator(".select-principal"), user.username, typed=user.username)
    ui.part("form-save").click()
    row = ui.rows.filter(has_text=user.username)
    expect(row).to_contain_text("Cluster Member")
    answers(user.http, node)

    ui.act(row, "Delete")
    ui.confirm_removal()
    expect(row).to_have_count(0)
    answers(user.http, node, 403)


def test_a_project_member_uses_their_cluster_and_sees_only_their_own(ui, fleet, member, ns):
    fleet.kubelet.run(ns, "foreign")
    own = member("project-member")
    ui.open("")
    expect(ui.rows).to_have_count(1)
    ui.row("production").get_by_role("link", name="production").click()
    expect(ui.text("Total Resources")).to_be_visible()

    ui.text("Projects/Namespaces").click()
    expect(ui.rows).to_have_count(1)
    group(ui, own).get_by_text("Create Namespace").click()
    ui.field("Name").fill(f"{own}-2")
    ui.part("form-save").click()
    expect(ui.row(f"{own}-2")).to_be_visible()

    ui.explore("pod")
    ui.shows("web")
    expect(ui.count("Pods")).to_have_text("1")
    ui.run_in_shell("web", "hostname", "web")

    ui.explore("secret/create?type=Opaque")
    ui.field("Name").fill("made")
    ui.part("form-save").click()
    expect(ui.row("made")).to_be_visible()
    assert fleet.kube.exists(objects.named("v1", "Secret", "made", own))


def test_a_read_only_user_sees_no_edit_buttons(ui, member):
    own = member("read-only")
    ui.explore("pod")
    ui.shows("web")
    expect(ui.part("masthead-create")).to_have_count(0)
    expect(ui.button("Delete")).to_have_count(0)
    entries = ui.menu("web")
    expect(entries.filter(has_text="Download YAML")).to_be_visible()
    for action in "Edit", "Clone", "Delete":
        expect(entries.filter(has_text=action)).to_have_count(0)
    entries.filter(has_text="View Logs").click()
    expect(ui.page.locator(".logs-container")).to_contain_text("ready")

    ui.explore("projectsnamespaces")
    expect(ui.row(own)).to_be_visible()
    expect(ui.page.get_by_text("Create Project")).to_have_count(0)
    expect(ui.page.get_by_text("Create Namespace")).to_have_count(0)


def test_a_project_secret_reaches_the_projects_namespaces(ui, fleet, unique):
    name = unique("team")
    add_namespace(fleet.api, make_project(fleet.api, name, fleet.id), name)
    ui.explore("projectsecret")
    ui.page.locator("main").get_by_text("Create", exact=True).click()
    ui.part("subtype-banner-item-Opaque").click()
    ui.choose(ui.page.locator(".labeled-select", has_text="Project"), name)
    ui.field("Name").fill("shared")
    ui.part("form-save").click()
    expect(ui.row("shared")).to_contain_text(name)
    answers(fleet.api, f"/k8s/clusters/{fleet.id}/v1/secrets/{name}/shared")
