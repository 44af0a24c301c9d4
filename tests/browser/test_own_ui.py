"""The example in docs/own-ui.md, as printed, from a development server on another port."""

import re

import pytest
from playwright.sync_api import expect

from bench.rig import objects
from bench.rig.kubelet import Kubelet
from bench.rig.servers import Drover
from tests.browser.dev_server import DevServer
from tests.browser.harness import log_in
from tests.manual import ROOT
from tests.sockets import cached

EXAMPLE = re.search(r"```html\n(.*?)```", (ROOT / "docs/own-ui.md").read_text(), re.DOTALL)[1]


@pytest.fixture(scope="module")
def kubelet(kube):
    with Kubelet(kube) as running:
        yield running


@pytest.fixture(scope="module")
def named():
    with DevServer() as server:
        yield server


@pytest.fixture(scope="module")
def gateway(plane, named, tmp_path_factory):
    args = [f"--allow-origin={named.url}", "--trusted-proxy=127.0.0.1"]
    with Drover(plane.kubeconfig, tmp_path_factory.mktemp("gateway"), args=args) as server:
        yield server


def start(page, ui, drover, ns, direct=False):
    ui.drover = drover
    ui.page = EXAMPLE.replace('DROVER = ""', f'DROVER = "{drover.url if direct else ""}"')
    page.goto(ui.url)
    page.fill("[name=password]", drover.password)
    page.fill("[name=namespace]", ns)
    page.click("button")
    return page.locator("pre")


@pytest.fixture
def works(page, kube, kubelet, ns):
    made = kube.create(objects.config_map(ns, "settings")), kubelet.run(ns, "web").object

    def check(ui, drover, direct=False):
        for obj in made:
            cached(drover, obj)
        output = start(page, ui, drover, ns, direct)
        for line in f"listed {ns}/settings", f"resource.create {ns}/hello-", "exec web":
            expect(output).to_contain_text(line)

    return check


def test_it_works_directly_from_an_allowed_origin(works, named, gateway):
    works(named, gateway, direct=True)


def test_it_works_through_a_trusted_proxy(works, gateway):
    with DevServer(forwarded_headers=True) as ui:
        works(ui, gateway)


def test_it_works_through_a_proxy_that_is_the_public_url(works, plane, tmp_path):
    with DevServer() as ui, Drover(plane.kubeconfig, tmp_path, args=[f"--public-url={ui.url}"]) as drover:
        works(ui, drover)


def test_an_origin_that_was_not_named_gets_nothing_even_beside_a_session(
    page, strict, gateway, kube, kubelet, ns
):
    strict.allow(r"^40[03] ")
    pod = kubelet.run(ns, "web")
    log_in(page, gateway)
    with DevServer() as stranger:
        expect(start(page, stranger, gateway, ns, direct=True)).to_have_text("failed: Failed to fetch")

    read = """url => fetch(url, {credentials: "include"}).then(() => "read", () => "refused")"""
    connect = """url => new Promise((resolve) => {
        const socket = new WebSocket(url.replace("http", "ws"));
        socket.onopen = () => resolve("open");
        socket.onerror = () => resolve("refused");
    })"""
    # Cookies ignore ports, so this page can even read the CSRF value.
    write = """([url, body]) => fetch(`${url}?CSRF=${/CSRF=(\\w+)/.exec(document.cookie)[1]}`,
        {method: "POST", mode: "no-cors", credentials: "include", body: JSON.stringify(body)})"""
    for path in "/v1/configmaps", "/v3", pod.path:
        assert page.evaluate(read, gateway.url + path) == "refused"
    for path in "/v1/subscribe", f"{pod.path}/exec?command=hostname&stdout=1":
        assert page.evaluate(connect, gateway.url + path) == "refused"
    made = objects.named("v1", "ConfigMap", "unwanted", ns)
    page.evaluate(write, [f"{gateway.url}/v1/configmaps", made])
    assert not kube.exists(made)
