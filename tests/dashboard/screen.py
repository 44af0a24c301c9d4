"""The Dashboard in one tab, in the terms of someone who uses it."""

import re
from base64 import b64decode

from playwright.sync_api import expect

from bench.rig.waiting import wait_for
from tests.browser.harness import PATIENCE_MS, log_in

# What any page may cause.
_EXPECTED = (
    # After login it reports to Rancher's update service, which the policy stops.
    r"^policy connect-src https://updates\.rancher\.io/",
    # It asks for `local` whether or not the user may see it.
    r"^404 GET .*/v1/management\.cattle\.io\.clusters/local\?",
)
# It learns that it has no session by asking for its user, and asks for Kubernetes' version before that.
NO_SESSION = r"^401 (POST .*/v1/ext\.cattle\.io\.selfuser|GET .*/version)$"


class Screen:
    def __init__(self, page, strict, drover, cluster="local"):
        self.page = page
        self.strict = strict
        self.drover = drover
        self.cluster = cluster
        self.rows = page.locator("tr.main-row")
        strict.allow(*_EXPECTED)
        page.on("console", self._on_console)

    def _on_console(self, message):
        # Vue catches what a component throws, and only logs it.
        if message.type == "error" and re.search(r"\b(Type|Reference|Range|Syntax)Error\b", message.text):
            self.strict.problems.append(f"error {message.text}")

    def become(self, person):
        log_in(self.page, self.drover, person.token)

    def open(self, path):
        self.page.goto(f"{self.drover.url}/dashboard/{path}", wait_until="commit")
        self.page.locator("main").first.wait_for(timeout=4 * PATIENCE_MS)

    def explore(self, path=""):
        self.open(f"c/{self.cluster}/explorer/{path}")

    def log_in(self, username, password):
        self.part("local-login-username").fill(username)
        self.part("local-login-password").locator("input").fill(password)
        self.part("login-submit").click()

    def part(self, test_id):
        return self.page.get_by_test_id(test_id)

    def text(self, text):
        return self.page.get_by_text(text).filter(visible=True).first

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def field(self, label):
        named = re.compile(rf"^\s*{label}\s*\*?\s*$")
        box = self.page.locator(".labeled-input", has=self.page.locator("label", has_text=named))
        return box.locator("input, textarea").filter(visible=True)

    def row(self, text):
        return self.rows.filter(has=self.page.get_by_text(text, exact=True))

    def shows(self, *names):
        """The list holds these and no others, in this order."""
        expect(self.rows.locator("td.col-link-detail")).to_have_text(list(names))

    def count(self, title):
        """The number beside an entry of the side bar."""
        entry = self.page.locator(".side-nav a", has=self.page.get_by_text(title, exact=True))
        return entry.get_by_test_id("type-count")

    def search(self, text):
        self.part("search-box-filter-row").locator("input").fill(text)

    def narrow(self, name):
        """Choose a namespace or project in the header."""
        self.part("namespaces-dropdown").click()
        self.part("namespaces-menu").get_by_text(name, exact=True).click()
        self.page.locator(".ns-glass").dispatch_event("click")

    def menu(self, row):
        """Open the menu of a row, or of the row with this text, and give its entries."""
        (self.row(row) if isinstance(row, str) else row).locator("button:has(.icon-actions)").click()
        return self.page.locator("[dropdown-menu-item]").filter(visible=True)

    def act(self, row, action):
        self.menu(row).filter(has_text=action).click()

    def confirm_removal(self):
        self.part("prompt-remove-confirm-button").click()

    def choose(self, select, option, typed=""):
        select.click()
        self.page.keyboard.type(typed)
        self.page.get_by_role("option").filter(has_text=option).first.click()

    def run_in_shell(self, pod, command, answer):
        """The terminal is a canvas, so the answer is read from its socket."""
        frames = []

        def printed(text):
            self.page.wait_for_timeout(50)
            return text.encode() in b"".join(b64decode(each[1:]) for each in frames if each.startswith("1"))

        self.page.on("websocket", lambda socket: socket.on("framereceived", lambda data: frames.append(data)))
        self.act(pod, "Execute Shell")
        wait_for(lambda: printed("$ "), "a prompt")
        self.page.locator(".xterm").click()
        self.page.keyboard.type(f"{command}\n")
        wait_for(lambda: printed(f"\n{answer}\r\n"), answer)

    def yaml(self):
        return self._editor().evaluate("(element) => element.CodeMirror.getValue()")

    def set_yaml(self, text):
        self._editor().evaluate("(element, text) => element.CodeMirror.setValue(text)", text)

    def _editor(self):
        return self.page.locator(".CodeMirror").filter(visible=True)
