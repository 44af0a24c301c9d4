"""`drover login`."""

import sys
from dataclasses import replace
from pathlib import Path

import click

from gateway.cli import session
from gateway.cli.options import option
from gateway.cli.terminal import inert
from gateway.errors import SetupError
from gateway.shapes import Object, text


@click.command()
@click.argument("url", required=False, envvar="DROVER_URL")
@option("--username", metavar="NAME", help="Default: asked for on a terminal, else admin.")
@option("--sso", is_flag=True, help="Log in through the server's identity provider, in a browser.")
@session.cacert_option
def login(url: str | None, username: str | None, sso: bool, cacert: Path | None) -> None:
    """Log in, and remember the server for the other commands.

    The password is asked for, or read from standard input if that is not a terminal. URL defaults to the
    server last logged in to, else https://127.0.0.1:9443.
    """
    endpoint = replace(session.choose(url, None, cacert), token="")
    # Nobody should type a password only to learn that the server cannot be reached.
    providers = endpoint.request("GET", "/v3-public/authProviders")
    if sso:
        from gateway.cli.browser_login import prove

        attempt = prove(providers)
    else:
        attempt = _ask_password(username)
    granted = endpoint.request("POST", "/v1-public/login", attempt | {"description": "drover login"})
    if not (token := text(granted.get("token"))):
        raise SetupError(f"{endpoint.url} gave no token")
    file = session.save(replace(endpoint, token=token))
    who = "by single sign-on" if sso else f"as {attempt['username']}"
    until = f" until {expiry}" if (expiry := text(granted.get("expiresAt"))) else ""
    click.echo(inert(f"Logged in to {endpoint.url} {who}{until}. The token is in {file}."), err=True)


def _ask_password(username: str | None) -> Object:
    if sys.stdin.isatty():
        username = username or click.prompt("Username", default="admin", err=True)
        password = click.prompt("Password", hide_input=True, err=True)
    elif not (password := sys.stdin.readline().rstrip("\r\n")):
        raise SetupError("standard input holds no password")
    return {"username": username or "admin", "password": password}
