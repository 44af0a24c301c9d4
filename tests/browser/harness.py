"""Headless Chromium for tests. A folder's conftest.py imports the fixtures `chromium`, `strict` and `page`.

Playwright keeps an event loop running in this thread, and no `Kube` can be made while it does. So the browser
lives for one module, and a fixture that makes a `Kube` must be asked for before `chromium`, or be autouse.
"""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 30_000
_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
_REPORT_VIOLATIONS = """
addEventListener("securitypolicyviolation", (e) => reportViolation(`${e.effectiveDirective} ${e.blockedURI}`));
"""
_FAILED_HANDSHAKE = re.compile(r"WebSocket connection to '(.*)' failed: .*?(\d{3}|Authentication)")

expect.set_options(timeout=PATIENCE_MS)


class Strict:
    """Collects what no test should meet, each as a line of text.

    `error <message>`, `policy <directive> <URL>`, `popup <message>`, `<status> <method> <URL>`.
    """

    def __init__(self):
        self.problems = []
        self._allowed = []

    def allow(self, *patterns):
        """Regular expressions for the lines that a test causes on purpose."""
        self._allowed += patterns

    @property
    def unexpected(self):
        return [line for line in self.problems if not any(re.search(each, line) for each in self._allowed)]

    def watch(self, context):
        note = self.problems.append
        context.expose_function("reportViolation", lambda text: note(f"policy {text}"))
        context.add_init_script(_REPORT_VIOLATIONS)
        context.on("weberror", lambda event: note(f"error {event.error.message}\n{event.error.stack}"))
        context.on("dialog", lambda dialog: (note(f"popup {dialog.message}"), dialog.dismiss()))
        context.on("response", self._on_response)
        context.on("console", self._on_console)

    def _on_response(self, response):
        if response.status >= 400:
            self.problems.append(f"{response.status} {response.request.method} {response.url}")

    def _on_console(self, message):
        # A refused handshake is no response, and Chromium reports a 401 there only in words.
        if match := _FAILED_HANDSHAKE.match(message.text):
            self.problems.append(f"{match[2].replace('Authentication', '401')} SOCKET {match[1]}")


@pytest.fixture(scope="module")
def chromium(kube):
    program = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    if program is None:
        pytest.fail(
            "The browser tests need Chromium on PATH: `sudo apt-get install chromium` on Debian, or link "
            f"your own browser as one of {', '.join(_PROGRAMS)}.",
            pytrace=False,
        )
    with sync_playwright() as playwright:
        # No name but localhost resolves, so neither a page nor Chromium itself can call another machine.
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"
        args = ["--disable-gpu", "--disable-quic", "--no-proxy-server", only_loopback]
        with playwright.chromium.launch(executable_path=program, args=args) as browser:
            yield browser


@pytest.fixture
def strict():
    return Strict()


@pytest.fixture
def page(chromium, strict):
    """A tab with no cookies. The test fails if `strict` has seen anything that it did not allow."""
    with chromium.new_context(ignore_https_errors=True, viewport={"width": 1360, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_MS)
        strict.watch(context)
        yield context.new_page()
    assert not strict.unexpected, "\n".join(strict.unexpected)


def log_in(page, drover, token=None):
    """Give the tab a session without the login page: the admin's, or that of `token`."""
    page.context.add_cookies([{"name": "R_SESS", "value": token or drover.token, "url": drover.url}])
