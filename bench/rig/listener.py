"""A loopback server on a thread of its own, for stand-ins that blocking tests talk to."""

import asyncio
import ssl
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Self

from bench.rig.channels import Request
from gateway.pki import Pair


class Listener(ABC):
    port: int

    def __init__(self, certificate: Pair | None = None) -> None:
        self._tls = None
        if certificate:
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._tls.load_cert_chain(*certificate)
        self._listening = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)

    @abstractmethod
    async def serve(self, request: Request) -> None:
        """Takes a connection's first request. The connection is closed afterwards."""

    def __enter__(self) -> Self:
        self._thread.start()
        self._listening.wait()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    async def _run(self) -> None:
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._accept, "127.0.0.1", 0, ssl=self._tls)
        self.port = server.sockets[0].getsockname()[1]
        self._listening.set()
        await self._stop.wait()
        server.close()

    async def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(OSError, EOFError):
                await self.serve(await Request.read(reader, writer))
            writer.close()
        except asyncio.CancelledError:
            writer.transport.abort()
