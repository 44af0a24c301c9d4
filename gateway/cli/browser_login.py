"""Has a browser log in through the server's identity provider, and takes the code on loopback.

The code is worth nothing without the verifier, which only this process knows.
"""

import queue
import secrets
import threading
import webbrowser
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode

import click
from authlib.oauth2.rfc7636 import create_s256_code_challenge

from gateway.cli.terminal import inert
from gateway.errors import SetupError
from gateway.shapes import Object, dig, entries, text
from gateway.sso.config import CODE_PATH, is_private

WAIT_SECONDS = 600


def prove(providers: Object) -> Object:
    """From the server's auth providers, to the fields of a login."""
    provider = next((each for each in entries(providers.get("data")) if dig(each, "links", "login")), None)
    if provider is None:
        raise SetupError("this server has no single sign-on; log in without --sso")
    if not is_private(link := text(dig(provider, "links", "login"))):
        raise SetupError(f"the server's login page is {link!r}, which is not an https URL")
    verifier, state = secrets.token_urlsafe(32), secrets.token_hex(16)
    answers: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            answer = dict(parse_qsl(self.path.partition("?")[2]))
            if answer.get("state") != state:
                self.send_error(404)
                return
            with suppress(OSError):
                self.send_response(200)
                self.send_header("Content-Type", "text/plain; charset=utf-8")
                self.end_headers()
                self.wfile.write(b"You can close this page and go back to the terminal.\n")
            answers.put(answer)

        def log_message(self, format: str, *args: object) -> None:
            """It would print the code."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        params = {
            "returnTo": f"http://127.0.0.1:{server.server_port}{CODE_PATH}",
            "codeChallenge": create_s256_code_challenge(verifier),
            "state": state,
        }
        url = f"{link}?{urlencode(params)}"
        click.echo(f"Log in with a browser on this machine:\n\n  {inert(url)}\n", err=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        # Some browsers do not return until they are closed.
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        try:
            answer = answers.get(timeout=WAIT_SECONDS)
        except queue.Empty:
            raise SetupError(f"no login was finished within {WAIT_SECONDS} s") from None
        finally:
            server.shutdown()
    if "code" not in answer:
        raise SetupError(answer.get("err", "the server sent no code"))
    return {"type": provider.get("type"), "code": answer["code"], "code_verifier": verifier}
