"""Sockets that lead through a SOCKS5 proxy. Imported only for a cluster that has one.

aiohttp-socks is of no use here: it checks a certificate against the URL's host, whatever `tls-server-name` says.
"""

import socket
from urllib.parse import unquote, urlsplit

from python_socks import ProxyConnectionError, ProxyError, ProxyType
from python_socks.async_.asyncio import Proxy

DEFAULT_PORT = 1080


async def dial(proxy: str, host: str, port: int) -> socket.socket:
    """The proxy resolves `host`. Fails with an OSError whose `strerror` is fit to show."""
    url = urlsplit(proxy)
    assert url.hostname
    user, password = unquote(url.username or ""), unquote(url.password or "")
    through = Proxy(ProxyType.SOCKS5, url.hostname, url.port or DEFAULT_PORT, user, password, rdns=True)
    try:
        return await through.connect(host, port)
    except ProxyConnectionError as error:
        raise OSError(error.errno, "its SOCKS proxy cannot be reached") from error
    except ProxyError as error:
        raise OSError(None, f"its SOCKS proxy failed: {error}") from error
    except (ConnectionError, ValueError) as error:
        raise OSError(None, "the handshake with its SOCKS proxy broke") from error
