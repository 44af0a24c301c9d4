"""Where a Drover is, how to trust it and who is calling; and plain requests to it."""

import json
import ssl
import urllib.error
import urllib.request
from dataclasses import dataclass, field, replace
from http.client import HTTPException
from typing import Any
from urllib.parse import quote, urlsplit

from gateway.errors import SetupError
from gateway.shapes import Object, dig, text

REQUEST_SECONDS = 60


class ClientError(SetupError):
    """Drover refused a request, with `status`, or could not be reached."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Endpoint:
    url: str
    token: str = field(default="", repr=False)
    # PEM certificates to trust besides the system's.
    ca: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        try:
            url = urlsplit(self.url)
            valid = url.scheme in ("https", "http") and url.port != 0 and (url.hostname or "").encode("idna")
        except ValueError:
            valid = False
        if not valid or not _plain(self.url) or any(mark in self.url for mark in "@?#"):
            raise ClientError("the URL must look like https://drover.example.com or https://127.0.0.1:9443")
        if not _plain(self.token):
            raise ClientError("the token holds a blank or another character that no token has")
        object.__setattr__(self, "url", url.geturl().rstrip("/"))

    def within(self, cluster: str) -> "Endpoint":
        """The endpoint of one cluster, by id, where a token that is limited to it works."""
        return replace(self, url=f"{self.url}/k8s/clusters/{quote(cluster, safe='')}")

    def tls(self) -> ssl.SSLContext | None:
        if not self.url.startswith("https:"):
            return None
        context = ssl.create_default_context()
        if self.ca:
            try:
                context.load_verify_locations(cadata=self.ca)
            except (ssl.SSLError, TypeError):
                raise ClientError("the CA is not a PEM certificate") from None
        return context

    def request(self, method: str, path: str, body: object = None) -> Object:
        """Blocks until the reply is there. One without a body gives an empty object."""
        headers = {"Accept": "application/json", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        if self.token:
            request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        try:
            with urllib.request.urlopen(request, timeout=REQUEST_SECONDS, context=self.tls()) as reply:
                content = reply.read()
        except urllib.error.HTTPError as error:
            with error:
                raise self.refusal(error.code, error.read()) from None
        except urllib.error.URLError as error:
            raise self.unreachable(error.reason) from error
        except (OSError, HTTPException) as error:
            raise self.unreachable(error) from error
        answer = _decoded(content or b"{}")
        if not isinstance(answer, dict):
            raise ClientError(f"{self.url} does not answer as Drover does")
        return answer

    def accepts_token(self) -> bool:
        try:
            self.request("GET", "/v1")
        except ClientError as error:
            if error.status != 401:
                raise
            return False
        return True

    def refusal(self, status: int, body: bytes | bytearray) -> ClientError:
        if status == 401 and self.token:
            return ClientError(
                f"{self.url} does not accept the token; run `drover login`. A token that is limited to one "
                "cluster needs that cluster's id: `drover watch TYPE --cluster ID`, `drover kubeconfig ID`",
                status,
            )
        return ClientError(text(dig(_decoded(body), "message")) or f"{self.url} answered {status}", status)

    def unreachable(self, cause: object) -> ClientError:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return ClientError(
                f"cannot trust {self.url}: {cause.verify_message}. "
                "Give --cacert the ca.crt from the server's data directory."
            )
        return ClientError(f"cannot reach {self.url}: {str(cause) or type(cause).__name__}")


def _plain(value: str) -> bool:
    return value.isascii() and value.isprintable() and " " not in value


def _decoded(content: bytes | bytearray) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None
