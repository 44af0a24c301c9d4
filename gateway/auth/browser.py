"""Keeps other sites from using a browser's session: cookies, CSRF tokens and the Origin check."""

import hmac
import secrets

from gateway.apispec.call import Call
from gateway.auth.credential import Credential
from gateway.errors import ApiError, denied

CSRF_COOKIE = "CSRF"
_READS = ("GET", "HEAD", "OPTIONS")


def set_cookie(call: Call, name: str, value: str, readable: bool = False) -> None:
    """An empty value removes the cookie."""
    attributes = [f"{name}={value}", "Path=/", "SameSite=Lax"]
    attributes += [] if readable else ["HttpOnly"]
    attributes += ["Secure"] if call.base.startswith("https:") else []
    attributes += [] if value else ["Max-Age=0", "Expires=Thu, 01 Jan 1970 00:00:00 GMT"]
    call.reply_headers.append(("set-cookie", "; ".join(attributes)))


def offer_csrf_cookie(call: Call) -> None:
    value = call.cookies.get(CSRF_COOKIE)
    if not value:
        set_cookie(call, CSRF_COOKIE, value := secrets.token_hex(16), readable=True)
    # A page on another host cannot read the cookie.
    if call.headers.get("origin") in call.front.allowed_origins and value.isalnum():
        call.reply_headers.append(("x-api-csrf", value))


def refuse_foreign_origin(call: Call) -> None:
    if call.foreign_origin:
        raise denied("this Origin may not use a session here; the operator can name it with --allow-origin")


def guard(call: Call, credential: Credential) -> None:
    writes = call.method not in _READS
    if credential.from_cookie and (writes or call.upgrading):
        refuse_foreign_origin(call)
    if not (writes and call.from_browser):
        return
    expected = call.cookies.get(CSRF_COOKIE, "")
    # A browser sends a session cookie unasked, so with one the token is needed even if its own cookie is gone.
    if expected or credential.from_cookie:
        given = call.headers.get("x-api-csrf") or call.param("CSRF")
        if not expected or not hmac.compare_digest(given.encode(), expected.encode()):
            raise ApiError(422, "InvalidCSRFToken", "repeat the CSRF cookie's value in the X-API-CSRF header")
