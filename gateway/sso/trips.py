"""A browser's trip to the provider and back.

All that Drover must remember of it is in a cookie named after its `state`. So any process can take the
callback, and only from the browser that set out. A cookie is the browser's to change, so what it holds is
checked again when it comes back.
"""

import base64
import re
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from gateway.apispec.call import Call
from gateway.auth.browser import set_cookie
from gateway.errors import bad_request
from gateway.sso.config import CODE_PATH

# A cookie holds 4,096 bytes.
MAX_URL_LENGTH = 2000
MAX_STATE_LENGTH = 200
MAX_TRIPS = 3

# Without a blank, a quote or a backslash, which browsers read in ways of their own.
_URL = re.compile(r"(https?://[^/?#]+)?([/?#][!#-\[\]-~]*)?", re.IGNORECASE)
_LOOPBACK = re.compile(r"http://(?:127\.0\.0\.1|\[::1\]|localhost)(?::[0-9]{1,5})?")
_STATE = re.compile(rf"[\w.~=-]{{0,{MAX_STATE_LENGTH}}}", re.ASCII)


class Trip(Struct, omit_defaults=True):
    return_to: str
    error_to: str = ""
    # Empty if a program has made the challenge: then the code goes to that program, with its own state.
    verifier: str = ""
    state: str = ""


def checked(call: Call, trip: Trip) -> Trip:
    """With absolute URLs, all to places that the operator trusts."""
    if len(trip.return_to) + len(trip.error_to) > MAX_URL_LENGTH:
        raise bad_request(f"returnTo and errorTo may have at most {MAX_URL_LENGTH} characters together")
    if trip.verifier:
        error_to = trip.error_to and _page(call, "errorTo", trip.error_to)
        return Trip(_page(call, "returnTo", trip.return_to), error_to, trip.verifier)
    origin = trip.return_to.removesuffix(CODE_PATH)
    if origin == trip.return_to or not (origin in call.front.allowed_origins or _LOOPBACK.fullmatch(origin)):
        raise bad_request(
            f"with a codeChallenge, returnTo must be {CODE_PATH} on loopback or on an origin named by --allow-origin"
        )
    if not _STATE.fullmatch(trip.state):
        raise bad_request(f"state may have at most {MAX_STATE_LENGTH} letters, digits and any of _.~=-")
    return Trip(trip.return_to, trip.return_to, state=trip.state)


def _page(call: Call, name: str, url: str) -> str:
    own = "{}://{}".format(*urlsplit(call.base)).lower()
    match = _URL.fullmatch(url)
    origin = match and (match[1] or (own if url[:1] == "/" and url[:2] != "//" else "")).lower()
    if not (match and origin and (origin == own or origin in call.front.allowed_origins)):
        raise bad_request(f"{name} must be a URL of Drover's own, or of an origin named by --allow-origin")
    return origin + (match[2] or "/")


def _prefix(call: Call) -> str:
    # Browsers let no other host of the same domain set a cookie whose name starts so.
    return "__Host-sso-" if call.base.startswith("https:") else "sso-"


def remember(call: Call, state: str, trip: Trip) -> None:
    prefix = _prefix(call)
    # Browsers send the oldest first.
    earlier = [name for name in call.cookies if re.fullmatch(rf"{prefix}[0-9a-f]+", name)]
    for name in earlier[: 1 - MAX_TRIPS]:
        set_cookie(call, name, "")
    set_cookie(call, prefix + state, base64.urlsafe_b64encode(msgspec.json.encode(trip)).decode().rstrip("="))


def recall(call: Call, state: str) -> Trip:
    """Once."""
    name = _prefix(call) + state
    try:
        trip = msgspec.json.decode(base64.urlsafe_b64decode(call.cookies.get(name, "") + "=="), type=Trip)
    except (ValueError, RecursionError):
        trip = None
    if trip is None or not re.fullmatch("[0-9a-f]+", state):
        raise bad_request("the state is not of a login that this browser has under way; start again")
    set_cookie(call, name, "")
    return checked(call, trip)
