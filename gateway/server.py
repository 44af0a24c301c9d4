"""Starts the clusters, the management service and the listener, and stops them in the right order."""

import asyncio
import gc
import logging
import signal
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

import uvicorn

from gateway.apispec.cors import with_cors
from gateway.app import App
from gateway.clusters.registry import Registry
from gateway.errors import ApiError, SetupError
from gateway.extensions.host import loader
from gateway.kube.credentials import Credentials
from gateway.management.bootstrap import bootstrap
from gateway.management.reconcile.leader import Leader
from gateway.management.reconcile.lease import LEASE_SECONDS
from gateway.management.service import Management
from gateway.memory import keep_trimming
from gateway.settings import Settings
from gateway.sso.service import start_sso
from gateway.subscribe.messages import MAX_FRAME_BYTES
from gateway.transport.http import HttpProtocol
from gateway.transport.websocket import Channel

logger = logging.getLogger(__name__)

# How long requests under way may take to finish after SIGTERM.
DRAIN_SECONDS = 10


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, app: App, on_listening: Callable[[], None]) -> None:
        super().__init__(config)
        self._app = app
        self._on_listening = on_listening

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise the signal again as it returns, before anything else has been stopped."""
        for number in signal.SIGINT, signal.SIGTERM:
            asyncio.get_running_loop().add_signal_handler(number, self.handle_exit, number, None)
        yield

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_listening()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # uvicorn closes WebSockets itself, with the code for a restart, before this runs.
        asyncio.get_running_loop().call_soon(self._app.revocations.end_all, "Drover is stopping")
        asyncio.get_running_loop().call_later(DRAIN_SECONDS, self._cut_off)
        await super().shutdown(sockets)

    def _cut_off(self) -> None:
        """A request whose connection is gone ends by itself, where uvicorn would cancel it and log a failure."""
        for connection in list(self.server_state.connections):
            connection.transport.abort()


def bind(settings: Settings) -> socket.socket:
    """Claims the port without listening, so that a port in use is reported before anything is started."""
    sock = socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        sock.bind((settings.host, settings.port))
    except OSError as error:
        sock.close()
        raise SetupError(
            f"cannot listen on {settings.host}:{settings.port}: {error.strerror}. Use --listen."
        ) from error
    return sock


async def serve(
    settings: Settings, local: Credentials, sock: socket.socket, announce: Callable[[str | None], None]
) -> None:
    """Until SIGINT or SIGTERM. `announce` takes the admin's password if one was just made up."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task
    loop.set_exception_handler(_report_loop_error)
    # Until there is a listener to drain.
    loop.add_signal_handler(signal.SIGTERM, task.cancel)
    gc.freeze()
    url = settings.url(sock.getsockname()[1])
    async with AsyncExitStack() as stack:
        # Their state rules must be in place before the first object is stored.
        extensions = loader.load()
        registry = Registry(local, settings.caches)
        stack.push_async_callback(registry.close)
        try:
            tls_files = _tls_files(settings)
            for file in settings.attach:
                registry.attach(file)
            management = await Management.open(registry)
            stack.push_async_callback(management.close)
            await management.start(_setting_defaults(settings, url))
            password = await bootstrap(management, settings.bootstrap_password)
            leader = Leader(management, f"{socket.gethostname()} {settings.host}:{sock.getsockname()[1]}")
            await start_sso(settings.sso, management, leader, stack)
            stack.push_async_callback(leader.close)
            leader.start()
            await _admins_granted(management)
        except ApiError as error:
            raise SetupError(f"cannot use the cluster at {local.server}: {error.message}") from error
        app = App(settings, management, extensions)
        stack.push_async_callback(app.revocations.close)
        app.metrics.gauges["drover_leader"] = (
            "Whether this process runs the reconcilers.",
            lambda: leader.lease.held,
        )
        for chore in app.metrics.sample_lag(), keep_trimming():
            stack.callback(asyncio.create_task(chore).cancel)
        config = uvicorn.Config(
            with_cors(app, settings.front),
            http=HttpProtocol,
            ws=Channel,
            ws_max_size=MAX_FRAME_BYTES,
            ws_per_message_deflate=False,
            lifespan="off",
            interface="asgi3",
            proxy_headers=False,
            server_header=False,
            access_log=False,
            log_config=None,
            log_level="warning",
            timeout_keep_alive=90,
            timeout_graceful_shutdown=DRAIN_SECONDS + 1,
            ssl_certfile=tls_files[0],
            ssl_keyfile=tls_files[1],
        )
        await _Server(config, app, lambda: announce(password)).serve([sock])


def _report_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # uvloop's TLS may answer a peer that has just gone. The connection's owner is told of the loss anyway.
    if not str(context.get("exception")).endswith("the handler is closed"):
        loop.default_exception_handler(context)


def _setting_defaults(settings: Settings, url: str) -> dict[str, str]:
    return {"server-url": url, "server-version": f"v{version('drover')}", "cacerts": settings.authority()}


async def _admins_granted(management: Management) -> None:
    """On a first start, the admin has no rights in Kubernetes until a reconciler has run."""
    authority = management.local.authority
    identities = map(management.access.identity, management.state.users.by_id.values())
    admins = [identity for identity in identities if identity.admin]
    if not await authority.changed.until(
        lambda: all(authority.rights(admin).scope("*", "*", "*", False) for admin in admins),
        4 * LEASE_SECONDS,
    ):
        logger.warning(
            "Serving, though the reconciler has yet to give every admin their rights in Kubernetes"
        )


def _tls_files(settings: Settings) -> tuple[str | None, str | None]:
    if not settings.tls:
        return None, None
    files = settings.tls_files
    if files is None:
        from gateway.pki import serving_certificate  # cryptography is slow to import, and needed only here

        everywhere = settings.host in ("0.0.0.0", "::")
        hosts = {
            socket.gethostname() if everywhere else settings.host,
            urlsplit(settings.front.public_url).hostname,
        }
        files = serving_certificate(settings.data_dir, filter(None, hosts))
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(*files, password="")
    except OSError as error:
        raise SetupError(
            f"{files[0]} and {files[1]} are not a PEM certificate and its unencrypted key"
        ) from error
    return str(files[0]), str(files[1])
