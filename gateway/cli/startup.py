"""Makes this process the server, and says so once it listens."""

import resource
import shlex
import sys
from asyncio import CancelledError
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import uvloop

from gateway import server
from gateway.cli.options import local_cluster
from gateway.observe import audit, logs
from gateway.settings import Settings


def run(settings: Settings, local: dict[str, Any], log_format: str | None, audit_log: Path | None) -> None:
    """`local` holds the flags that choose the local cluster."""
    logs.configure(as_json=log_format == "json" or not (log_format or sys.stderr.isatty()))
    if audit_log:
        audit.to_file(audit_log)
    _allow_many_connections()
    with (
        suppress(KeyboardInterrupt, CancelledError),
        server.bind(settings) as sock,
        local_cluster(**local) as credentials,
    ):
        port = sock.getsockname()[1]
        uvloop.run(
            server.serve(settings, credentials, sock, lambda password: _announce(settings, port, password))
        )


def _allow_many_connections() -> None:
    """Each cached type takes a connection, and macOS starts with room for 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10240 if hard == resource.RLIM_INFINITY else hard
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _announce(settings: Settings, port: int, password: str | None) -> None:
    url = settings.url(port)
    curl = "curl -s" + (f" --cacert {shlex.quote(str(settings.ca_file))}" if settings.ca_file else "")
    login = f'{{"username":"admin","password":"{password or "PASSWORD"}"}}'
    lines = [
        f"Drover is serving {url}",
        "",
        "  User:      admin",
        f"  Password:  {password}  (shown only this once)"
        if password
        else "  Password:  not shown; if it is lost, `drover reset-admin` makes a new one",
        "",
        "Try it:",
        "",
        f'  TOKEN=$({curl} {url}/v1-public/login -d \'{login}\' | sed \'s/.*"token":"\\([^"]*\\)".*/\\1/\')',
        f'  {curl} -H "Authorization: Bearer $TOKEN" {url}/v1/namespaces',
        "",
    ]
    click.echo("\n".join(lines))
