"""How the Dashboard's and the explorer's files are served. A few small files stand in for the builds."""

import http.client

import pytest
from playwright.sync_api import expect

from bench.rig.servers import free_port
from bench.rig.waiting import wait_for
from tests.checked import checked_drover
from tests.manual import DROVER, run

INDEX = "<!doctype html><body><script>document.title = 'started'</script>"
SCRIPT = "/dashboard/js/index.0123abcd.js"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("files")
    contents = {
        "dist/index.html": INDEX,
        "dist/js/index.0123abcd.js": "// script\n" * 1000,
        "dist/favicon.png": "icon",
        "dist/.hidden": "private",
        "api-ui/ui.min.js": "// another explorer",
        "outside.txt": "private",
    }
    for name, text in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "dist/link.txt").symlink_to(root / "outside.txt")
    return root


@pytest.fixture(scope="module")
def server(plane, files):
    args = [f"--dashboard={files / 'dist'}", f"--api-ui={files / 'api-ui'}"]
    with checked_drover(plane.kubeconfig, files / "data", args=args) as running:
        yield running


@pytest.fixture
def anyone(server):
    with server.anonymous() as client:
        yield client


def test_the_root_leads_to_the_dashboard_if_there_is_one(server, anyone, drover):
    for path in "/", "/dashboard":
        assert anyone.get(path).headers["location"] == f"{server.url}/dashboard/"
    with drover.anonymous() as client:
        assert client.get("/").headers["location"] == f"{drover.url}/v1"
        assert "make dashboard" in client.get("/dashboard/").json()["message"]


def test_the_index_answers_for_the_dashboards_routes_and_is_checked_each_time(anyone):
    reply = anyone.get("/dashboard/c/local/explorer/configmap/default/ca.crt")
    assert (reply.text, reply.headers["cache-control"]) == (INDEX, "private, no-cache")
    assert anyone.get("/dashboard/", headers={"If-None-Match": reply.headers["etag"]}).status_code == 304
    assert anyone.get("/favicon.png").headers["content-type"] == "image/png"
    assert anyone.post("/dashboard/").status_code == 405


def test_a_script_is_compressed_and_kept_and_a_changed_file_is_served_anew(anyone, files):
    reply = anyone.get(SCRIPT)
    assert reply.num_bytes_downloaded < 200 < len(reply.text)
    assert "immutable" in reply.headers["cache-control"] and "javascript" in reply.headers["content-type"]
    plain = anyone.get(SCRIPT, headers={"Accept-Encoding": "identity"})
    assert "content-encoding" not in plain.headers and plain.text == reply.text
    (files / "dist/js/index.0123abcd.js").write_text("// rebuilt")
    assert anyone.get(SCRIPT).text == "// rebuilt"


def test_another_explorer_takes_the_place_of_drovers_own(anyone):
    assert anyone.get("/api-ui/1.1.11/ui.min.js").text == "// another explorer"
    assert anyone.get("/api-ui/1.1.11/main.js").status_code == 404


def test_the_dashboards_extension_is_served_before_login_whichever_explorer_there_is(anyone):
    [entry] = anyone.get("/v1/uiplugins").json()["entries"].values()
    script = anyone.get(entry["endpoint"])
    assert "javascript" in script.headers["content-type"]
    assert f'window["{entry["name"]}-{entry["version"]}"]' in script.text
    assert anyone.get("/v1/uiplugins/main.js").status_code == 404


@pytest.mark.parametrize("prefix", ["/dashboard/", "/api-ui/1.1.11/"])
def test_no_path_leaves_the_directory(server, files, prefix):
    absolute = str(files / "outside.txt")
    for path in (
        *("../outside.txt", "%2e%2e/outside.txt", "..%2foutside.txt", "js/../../outside.txt"),
        *(absolute, absolute.replace("/", "%2f"), "link.txt", ".hidden", "a%00b", "a" * 5000, "js"),
    ):
        # httpx would resolve the dots itself.
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        connection.request("GET", prefix + path)
        reply = connection.getresponse()
        assert reply.status == 404 or reply.read().decode() == INDEX, path
        connection.close()


def test_the_dashboard_runs_its_own_script_and_reaches_no_other_origin(page, strict, server, drover):
    strict.allow("^policy ")
    page.goto(server.url)
    expect(page).to_have_title("started")
    markup = f"<img src='{drover.url}/healthz' onerror='alert(1)'>"
    page.evaluate("markup => document.body.insertAdjacentHTML('beforeend', markup)", markup)
    attempt = "url => fetch(url, {mode: 'no-cors'}).then(() => 'reached', () => 'blocked')"
    assert page.evaluate(attempt, f"{drover.url}/healthz") == "blocked"
    assert page.evaluate(attempt, f"{server.url}/healthz") == "reached"
    # Playwright delivers events only while it is being called.
    report = f"policy img-src {drover.url}/healthz"
    wait_for(lambda: page.title() and report in strict.problems, report)


def test_a_directory_that_holds_no_build_is_refused(plane, tmp_path):
    flags = [f"--kubeconfig={plane.kubeconfig}", f"--data-dir={tmp_path}", f"--dashboard={tmp_path}"]
    output = run(DROVER, "serve", f"--listen=127.0.0.1:{free_port()}", *flags, status=1)
    assert "cannot read index.html" in output
