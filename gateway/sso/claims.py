"""Reads a person out of what the provider says."""

from gateway.shapes import Object, text
from gateway.sso.people import Person, group_principal
from gateway.sso.provider import Grant, Provider, Refused

# Each becomes a header of every request to a cluster.
MAX_GROUPS = 500
# OpenID Connect's own limit for a subject.
MAX_NAME_LENGTH = 255


async def identify(provider: Provider, grant: Grant, *, nonce: str = "", subject: str = "") -> Person:
    claims = await provider.claims(grant, nonce=nonce, subject=subject)
    subject = _first(claims, "sub")
    if not subject:
        raise Refused(f"a subject must be printable and have at most {MAX_NAME_LENGTH} characters")
    names = provider.groups_in(claims)
    groups = sorted(set(filter(None, map(group_principal, names if isinstance(names, list) else [names]))))
    if len(groups) > MAX_GROUPS:
        raise Refused(f"a person may be in at most {MAX_GROUPS} groups; have the provider send fewer")
    login_name = _first(claims, "preferred_username", "email", "sub")
    return Person(subject, _first(claims, "name") or login_name, login_name, groups)


def _first(claims: Object, *names: str) -> str:
    values = (text(claims.get(name)) for name in names)
    return next((each for each in values if 0 < len(each) <= MAX_NAME_LENGTH and each.isprintable()), "")
