"""The API explorer, in Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from bench.rig import objects
from bench.rig.kube import rule
from bench.rig.servers import Drover
from bench.rig.waiting import wait_for
from tests.browser.harness import log_in
from tests.manual import run
from tests.people import answers, bind, make_project, ok
from tests.sockets import cached, shown, withdrawn

MARKUP = "</script><img src=x onerror=alert(1)>"


@pytest.fixture
def visit(page, drover):
    """Opens a path as the admin."""
    log_in(page, drover)
    return lambda path: page.goto(drover.url + path)


@pytest.fixture(scope="module")
def second(plane, tmp_path_factory):
    """Another Drover, which has the same cluster attached again."""
    args = [f"--attach={plane.kubeconfig}"]
    with Drover(plane.kubeconfig, tmp_path_factory.mktemp("second"), args=args) as server:
        yield server


def names(page):
    return page.locator("td.name a")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def link(page, name):
    return page.get_by_role("main").get_by_role("link", name=name, exact=True)


def submit(page):
    page.keyboard.press("Control+Enter")


def go_live(page):
    page.get_by_role("switch", name="Live").check()
    expect(page.locator("[data-connected=true]")).to_be_visible()


def test_a_url_leads_through_the_login_page_and_logging_out_leads_back(page, strict, drover):
    strict.allow(r"^401 \w+ \S+/v1(/namespaces|/subscribe|-public/login)?\b")
    page.goto(f"{drover.url}/v1/namespaces?sort=-metadata.name")
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill("not the password")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("The username or password is wrong.")
    page.keyboard.type(drover.password + "\n")
    expect(page.locator("th[aria-sort=descending]")).to_have_text("Name")

    [session] = [cookie["value"] for cookie in page.context.cookies() if cookie["name"] == "R_SESS"]
    button(page, "Log out").click()
    expect(button(page, "Log in")).to_be_visible()
    with drover.anonymous({"Authorization": f"Bearer {session}"}) as client:
        assert client.get("/v1").status_code == 401


def test_each_single_sign_on_provider_gets_a_button_that_returns_to_the_page(page, strict, drover):
    strict.allow(r"^401 GET")
    providers = [
        {"id": "corp", "type": "oidc", "links": {"login": f"{drover.url}/v1-public/corp/login"}},
        {"id": "script", "type": "oidc", "links": {"login": "javascript:alert(1)"}},
    ]
    page.route("**/authproviders", lambda route: route.fulfill(json={"data": providers}))
    # This collection answers anonymous callers too, so only the explorer's later requests are refused.
    page.goto(f"{drover.url}/v1/management.cattle.io.settings?a=b")
    expect(page.get_by_role("link")).to_have_text(["Log in with corp"])
    expect(page.get_by_role("link")).to_have_attribute(
        "href", f"{drover.url}/v1-public/corp/login?returnTo=%2Fv1%2Fmanagement.cattle.io.settings%3Fa%3Db"
    )
    expect(page.get_by_label("Password")).to_have_count(0)


def test_a_new_kind_is_found_counted_and_opened_by_keyboard(page, visit, drover, kube, ns, unique):
    visit("/v1")
    expect(page.locator(".tile", has_text="Namespace")).to_be_visible()
    group = f"{unique()}.example.com"
    definition = kube.crd(group, "Gadget", columns=[{"name": "Size", "type": "integer", "jsonPath": ".size"}])
    page.keyboard.type(f"/{group}")
    expect(page.locator(".type")).to_have_text(["Gadget"])
    for name, size in ("a", 7), ("b", 12):
        kube.create(objects.named(f"{group}/v1", "Gadget", name, ns) | {"size": size})
    expect(page.locator(".type .count")).to_have_text("2")

    page.keyboard.press("Enter")
    expect(page.locator("tbody tr").last.locator("td")).to_contain_text(["b", ns, "12"])
    for key in "ArrowDown", "ArrowDown", "Enter":
        page.keyboard.press(key)
    expect(page.locator("h1 > :first-child")).to_have_text("b")
    page.go_back()
    expect(names(page)).to_have_text(["a", "b"])
    page.close()
    kube.delete(definition)
    withdrawn(drover, f"{group}.gadget")


def test_a_table_is_paged_sorted_and_filtered_by_drover(page, visit, drover, kube, ns):
    for n in range(5):
        pod = kube.create(objects.pod(ns, f"web-{n}", state="CrashLoopBackOff" if n == 3 else "Running"))
    cached(drover, pod)
    visit(f"/v1/pods/{ns}?pagesize=2")
    expect(page.locator(".pager span")).to_have_text(re.compile("^1.2 of 5$"))
    link(page, "Last").click()
    expect(names(page)).to_have_text(["web-4"])
    page.keyboard.press("p")
    expect(names(page)).to_have_text(["web-2", "web-3"])
    expect(page.locator("td .state.error")).to_have_text(["crashLoopBackOff"])

    link(page, "Name").click()
    expect(names(page)).to_have_text(["web-0", "web-1"])
    link(page, "Name").click()
    expect(names(page)).to_have_text(["web-4", "web-3"])
    link(page, "1 failing").click()
    expect(names(page)).to_have_text(["web-3"])
    page.locator(".chip.removable").click()
    expect(names(page)).to_have_count(2)

    button(page, "Add filter").click()
    page.get_by_label("Field").fill("metadata.name")
    page.get_by_label("Operator").select_option("!=")
    page.get_by_label("Value").fill("web-4")
    button(page, "Apply").click()
    expect(names(page)).to_have_text(["web-3", "web-2"])
    page.get_by_label("Filter by name").fill('"(a,b)\\')
    expect(page.get_by_text("Nothing to show.")).to_be_visible()
    page.get_by_label("Filter by name").fill("WEB-1")
    expect(names(page)).to_have_text(["web-1"])
    page.goto(page.url.replace("pagesize=2", "pagesize=20000"))
    expect(page.get_by_label("Filter by name")).to_have_value("WEB-1")
    expect(page).to_have_url(re.compile(r"pagesize=1000\b"))


def test_an_object_is_created_edited_and_deleted(page, strict, visit, kube, ns):
    strict.allow(r"^409 PUT")
    secret = objects.named("v1", "Secret", "made", ns)
    visit(f"/v1/secrets/{ns}")
    expect(page).to_have_url(re.compile(r"\?pagesize=100$"))
    button(page, "Create").click()
    page.keyboard.type("made\ntype: example.com/own\n")
    page.get_by_text("Field reference").click()
    expect(page.locator(".reference code", has_text="stringData")).to_be_visible()
    submit(page)
    expect(page.locator("h1")).to_contain_text("made")

    def relabel():
        editor.fill(editor.input_value().replace("metadata:\n", "metadata:\n  labels: {tier: gold}\n", 1))
        submit(page)

    editor = page.get_by_label("YAML or JSON")
    page.keyboard.press("e")
    expect(editor).to_have_value(re.compile(r"^apiVersion: v1\nkind: Secret\nmetadata:\n"))
    kube.patch(secret, {"stringData": {"meanwhile": "changed"}})
    relabel()
    expect(page.get_by_role("alert")).to_contain_text("409 Conflict")
    expect(editor).to_have_value(re.compile("tier: gold"))
    page.keyboard.press("Escape")
    expect(editor).to_have_count(0)
    button(page, "Edit").click()
    relabel()
    expect(page.locator(".chip", has_text="tier=gold")).to_be_visible()
    stored = kube.get(secret)
    assert (stored["type"], [*stored["data"]]) == ("example.com/own", ["meanwhile"])

    button(page, "Delete").click()
    button(page.get_by_role("dialog"), "Delete").click()
    expect(page.get_by_text("Deleted made.")).to_be_visible()
    assert not kube.exists(secret)


def test_the_curl_line_of_a_form_does_what_the_form_would(page, visit, drover, kube, ns, tmp_path):
    text = 'it\'s $(echo no) `echo no` $HOME \\n !! "é"\nsecond line'
    visit(f"/v1/configmaps/{ns}?filter=metadata.labels[a]")
    env = {"TOKEN": drover.token, "CURL_CA_BUNDLE": str(drover.data_dir / "ca.crt"), "no_proxy": "*"}
    line = page.locator("main .curl").inner_text()
    assert '"resourceType":"configmap"' in run("sh", "-c", line, env=env, cwd=tmp_path)

    button(page, "Create").click()
    made = objects.named("v1", "ConfigMap", "by-curl", ns) | {"data": {"text": text}}
    page.get_by_label("YAML or JSON").fill(json.dumps(made, indent=1))
    run("sh", "-c", page.locator("dialog .curl").text_content(), env=env, cwd=tmp_path)
    assert kube.get(made)["data"] == {"text": text}


def test_an_action_has_a_form_made_from_its_input_schema(page, visit, kube, ns):
    visit("/v1/management.cattle.io.clusters/local")
    button(page, "apply").click()
    page.get_by_label("yaml").fill("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: applied\n")
    page.get_by_label("defaultNamespace").fill(ns)
    submit(page)
    page.get_by_role("dialog").get_by_role("link", name=f"/v1/configmaps/{ns}/applied").first.click()
    expect(page.locator("h1")).to_contain_text("applied")
    assert kube.exists(objects.named("v1", "ConfigMap", "applied", ns))


def test_a_reader_is_offered_no_way_to_write_until_they_may(page, drover, api, kube, ns, person):
    reader = person("user-base")
    ok(bind(api, reader, "nodes-view", "local"))
    kube.grant(reader.id, [rule("get list watch", "configmaps")], ns)
    cached(drover, kube.create(objects.config_map(ns, "settings")))
    for type in "node", "configmap":
        shown(drover, type, reader.id)
    answers(reader.http, f"/v1/configmaps/{ns}/settings")
    log_in(page, drover, reader.token)
    offered = page.locator("main > header button")

    page.goto(f"{drover.url}/v1/configmaps")
    expect(offered).to_have_text(["Reload"])
    expect(page.locator('.type[title="configmap"]')).to_be_visible()
    expect(page.locator('.type[title="pod"]')).to_have_count(0)
    link(page, "settings").click()
    expect(page.locator("h1")).to_contain_text("settings")
    expect(offered).to_have_text(["Reload"])

    kube.grant(reader.id, [rule("delete", "configmaps"), rule("list", "pods")], ns)
    expect(page.locator('.type[title="pod"]')).to_be_visible()
    button(page, "Reload").click()
    expect(offered).to_have_text(["Delete", "Reload"])


def test_markup_in_objects_and_urls_stays_text(page, strict, visit, drover, kube, unique):
    strict.allow(r"^400 GET \S+filter=")
    name = f"{unique()}<img src=x onerror=alert(1)>?#"
    role = objects.named("rbac.authorization.k8s.io/v1", "ClusterRole", name)
    notes = {"markup": MARKUP, "script": "javascript:alert(1)", "away": f"{drover.url}@example.com/v1"}
    role["metadata"]["annotations"] = notes
    cached(drover, kube.create(role))
    visit(f"/v1/rbac.authorization.k8s.io.clusterroles?filter=id~{name[:10]}")
    link(page, name).click()
    expect(page.locator("h1 > :first-child")).to_have_text(name)
    page.reload()
    for tab in "JSON", "YAML":
        button(page, tab).click()
        view = page.locator(f".code.{tab.lower()}")
        expect(view).to_contain_text(MARKUP)
        targets = view.locator("a").evaluate_all("links => links.map((a) => a.href)")
        assert targets and all(target.startswith(f"{drover.url}/") for target in targets)
    visit(f"/v1/pods?filter={MARKUP}x")
    expect(page.get_by_role("alert")).to_contain_text("400 BadRequest")
    expect(page.locator("img")).to_have_count(0)


def test_live_pages_follow_the_cluster_and_outlast_a_restart(page, second, kube, ns):
    def create(name):
        return kube.create(objects.named("v1", "ConfigMap", name, ns, labels={"shown": "yes"}))

    b = create("b")
    log_in(page, second)
    page.goto(f"{second.url}/v1/configmaps/{ns}?labelSelector=shown&pagesize=2")
    go_live(page)
    a, _ = create("a"), create("c")
    expect(names(page)).to_have_text(["a", "b"])
    expect(page.locator(".pager span")).to_contain_text("of 3")

    second.kill()
    expect(page.get_by_text("Reconnecting…")).to_be_visible()
    kube.delete(a)
    second.start()
    expect(names(page)).to_have_text(["b", "c"])

    link(page, "b").click()
    expect(page.locator("h1")).to_contain_text("b")
    kube.patch(b, {"data": {"colour": "teal"}})
    expect(page.locator(".json")).to_contain_text('"colour": "teal"')
    kube.delete(b)
    expect(page.get_by_text("b has been deleted.")).to_be_visible()
    expect(button(page, "Edit")).to_have_count(0)


def test_the_cluster_switch_keeps_the_type_and_the_theme_is_remembered(page, second):
    def brightness():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return sum(map(int, re.findall(r"\d+", colour))) / 3

    log_in(page, second)
    page.emulate_media(color_scheme="dark")
    page.goto(f"{second.url}/v1/namespaces")
    # Other tests may have registered clusters too.
    with second.client() as client:
        clusters = ok(client.get("/v3/clusters?name=local"))["data"]
    [other] = {each["id"] for each in clusters} - {"local"}
    page.get_by_label("Cluster", exact=True).select_option(other)
    expect(names(page).first).to_have_attribute("href", re.compile(f"/k8s/clusters/{other}/v1/namespaces/"))

    assert brightness() < 50
    button(page, "Theme").click()
    page.reload()
    expect(page.get_by_label("Cluster", exact=True)).to_have_value(other)
    assert brightness() > 200


def test_v3_has_forms_for_its_fields_and_shows_a_token_once(page, visit, drover, api, unique):
    name = unique("person")
    visit("/v3")
    link(page, "users").click()
    button(page, "Create").click()
    page.get_by_label("username").fill(name)
    page.get_by_label("password", exact=True).fill("a long enough secret")
    page.get_by_label("labels").fill("{")
    submit(page)
    expect(page.get_by_role("alert")).to_contain_text("labels must be JSON")
    page.get_by_label("labels").fill('{"team": "blue"}')
    expect(page.locator("dialog .curl")).to_contain_text('"password":"PASSWORD"')
    submit(page)
    button(page, "Edit").click()
    page.get_by_label("description").fill("edited")
    expect(page.locator("dialog .curl")).to_contain_text("""--data-raw '{"description":"edited"}'""")
    submit(page)
    expect(page.locator(".facts")).to_contain_text("edited")
    assert ok(api.get(page.url))["labels"]["team"] == "blue"

    page.locator('.type[title="token"]').click()
    expect(page.locator("h1")).to_have_text("token")
    button(page, "Create").click()
    button(page.get_by_role("dialog"), "Create").click()
    token = page.locator(".facts div", has=page.get_by_text("token", exact=True)).locator("dd").inner_text()
    with drover.anonymous({"Authorization": f"Bearer {token}"}) as client:
        assert client.get("/v3").is_success


def test_v3_tables_are_paged_sorted_filtered_and_live(page, visit, drover, kube, unique):
    a, b, c = made = sorted(unique("ns") for _ in range(3))
    for name in made:
        cached(drover, kube.namespace(name))
    visit(f"/v3/clusters/local/namespaces?limit=2&{'&'.join(f'name_in={name}' for name in made)}")
    expect(names(page)).to_have_text([a, b])
    link(page, "Next").click()
    expect(names(page)).to_have_text([c])
    link(page, "Name").click()
    expect(names(page)).to_have_text([a, b])
    link(page, "Name").click()
    expect(names(page)).to_have_text([c, b])
    button(page, "Add filter").click()
    page.get_by_label("Field").fill("name")
    page.get_by_label("Operator").select_option("ne")
    page.get_by_label("Value").fill(c)
    button(page, "Apply").click()
    expect(names(page)).to_have_text([b, a])
    go_live(page)
    kube.patch(
        objects.named("v1", "Namespace", a),
        {"metadata": {"annotations": {"field.cattle.io/description": "new"}}},
    )
    expect(page.get_by_role("cell", name="new", exact=True)).to_be_visible()


def test_a_projects_own_page_is_live_and_a_late_read_does_not_undo_an_event(page, visit, api, unique):
    url, held = f"/v3/projects/{make_project(api, unique())}", []
    visit(url)
    expect(page.get_by_role("switch", name="Live")).to_be_visible()
    page.route(f"**{url}", lambda route: held.append((route, route.fetch())))
    go_live(page)
    wait_for(lambda: page.title() and held, "the read that follows connecting")
    ok(api.put(url, json={"name": (name := unique("renamed"))}))
    expect(page.locator("h1")).to_contain_text(name)
    [(route, earlier)] = held
    with page.expect_request_finished():
        route.fulfill(response=earlier)
    page.evaluate("new Promise((done) => setTimeout(done, 200))")
    assert name in page.locator("h1").inner_text()


def test_a_cluster_is_edited_as_text_in_v1(page, visit, api, unique):
    visit("/v1/management.cattle.io.clusters/local")
    button(page, "Edit").click()
    editor = page.get_by_label("YAML or JSON")
    expect(editor).to_have_value(re.compile("kind: Cluster"))
    editor.fill(
        re.sub(r"\n  description: .*", f"\n  description: {(text := unique())}", editor.input_value())
    )
    submit(page)
    expect(page.get_by_text("Saved")).to_be_visible()
    assert ok(api.get("/v3/clusters/local"))["description"] == text
