"""The provider's people as Drover's users.

A user's record says until when the provider's word for them holds, and every process checks that on every
request. So access ends by itself if the rechecks stop, for whatever reason.
"""

import time
from dataclasses import dataclass
from typing import Any

from gateway.management.kinds import digest
from gateway.management.model import CONFIRMED_UNTIL, FROM_FLAG, LOGIN_NAME, GlobalRoleBinding, User
from gateway.management.roles import ADMIN_ROLE, GROUP_PRINCIPAL
from gateway.management.state import State
from gateway.management.users import SSO_GROUP, SSO_USER
from gateway.sso.config import Config
from gateway.times import format_time


@dataclass(frozen=True)
class Person:
    subject: str
    name: str
    login_name: str
    # As principal ids.
    groups: list[str]


def user_id(issuer: str, subject: str) -> str:
    """Derived, so that processes which race on a first login make one user."""
    return f"u-{digest([issuer, subject], 24)}"


def subject_of(user: User) -> str:
    """Empty for a local user."""
    return next((id.removeprefix(SSO_USER) for id in user.principal_ids if id.startswith(SSO_USER)), "")


def group_principal(name: object) -> str | None:
    """None for a name that could not be sent to Kubernetes as it is."""
    usable = isinstance(name, str) and name.isprintable() and GROUP_PRINCIPAL.fullmatch(SSO_GROUP + name)
    return f"{SSO_GROUP}{name}" if usable else None


def _confirmed(seconds: float, **annotations: str) -> dict[str, Any]:
    return {"metadata": {"annotations": {CONFIRMED_UNTIL: format_time(time.time() + seconds), **annotations}}}


async def admit(state: State, config: Config, person: Person) -> User:
    """Make or update the user of someone who has just logged in."""
    id = user_id(config.issuer, person.subject)
    fields = _confirmed(config.grace_seconds, **{LOGIN_NAME: person.login_name})
    fields |= {"displayName": person.name, "groupPrincipalIds": person.groups}
    if not await state.users.fetch(id):
        # The user comes last, so that a login which stops halfway is finished by the next.
        for role in [role.name for role in state.global_roles.by_id.values() if role.new_user_default]:
            await state.global_bindings.ensure(
                f"grb-{digest([id, role], 24)}", globalRoleName=role, userName=id
            )
        await state.users.ensure(id, enabled=True, principalIds=[SSO_USER + person.subject], **fields)
    return await state.users.patch(id, fields)


async def confirm(state: State, config: Config, user: User, groups: list[str]) -> None:
    """Each write to a user has everyone's rights worked out again, so the time is moved on only at its half."""
    left = user.confirmed_until - time.time()
    if groups != user.group_principal_ids or not config.grace_seconds / 2 < left <= config.grace_seconds:
        await state.users.patch(user.name, _confirmed(config.grace_seconds) | {"groupPrincipalIds": groups})


async def suspend(state: State, user: User) -> None:
    """Their tokens stay, and work again once the provider has confirmed them."""
    if user.group_principal_ids or not user.lapsed:
        await state.users.patch(user.name, _confirmed(0) | {"groupPrincipalIds": []})


async def follow_flags(state: State, config: Config | None) -> None:
    """Give the admin group its role, and take away what rests on flags that have changed or gone."""
    group = group_principal(config.admin_group) if config else None

    def outdated(binding: GlobalRoleBinding) -> bool:
        return FROM_FLAG in binding.metadata.labels and binding.group_principal_name != group

    await state.global_bindings.remove_all(outdated)
    for user in list(state.users.by_id.values()):
        if (subject := subject_of(user)) and not (config and user.name == user_id(config.issuer, subject)):
            await suspend(state, user)
    if group:
        await state.global_bindings.ensure(
            f"grb-{digest(group, 24)}",
            metadata={"labels": {FROM_FLAG: "oidc-admin-group"}},
            globalRoleName=ADMIN_ROLE,
            groupPrincipalName=group,
        )
