"""Creates the first admin. Any number of processes may do so at once, and any may die halfway."""

from gateway.management.kinds import NAMESPACES, digest, random_text
from gateway.management.model import Token
from gateway.management.roles import ADMIN_ROLE
from gateway.management.service import Management

USERNAME = "admin"


def _random_password() -> str:
    return random_text(20)


async def bootstrap(management: Management, given: str | None) -> str | None:
    """Gives the password if this process made one up, which it must then show."""
    if len(management.state.users.feed.store.table):
        return None
    id, password = await _admin_id(management), given or _random_password()
    # Creating the Secret decides whose password holds. The User comes last: once it exists, all is there.
    won = await management.users.passwords.set(id, password, replace=False)
    await _create_admin(management, id, must_change_password=given in (None, USERNAME))
    return password if won and not given else None


async def reset_admin(management: Management) -> str:
    """Make `admin` an enabled admin with a new password, which is given, and delete all their tokens."""
    user, password = management.users.named(USERNAME), _random_password()
    id = user.name if user else await _admin_id(management)
    await management.users.passwords.set(id, password)
    await _create_admin(management, id, must_change_password=True)
    await management.state.users.patch(
        id, {"username": USERNAME, "enabled": True, "mustChangePassword": True}
    )

    def usable(token: Token) -> bool:
        return token.user_id == id and not token.metadata.deletion_timestamp

    # Until it is deleted, a token can make another.
    tokens = management.state.tokens
    while any(map(usable, tokens.by_id.values())):
        await tokens.remove_all(usable)
    return password


async def _admin_id(management: Management) -> str:
    """Derived from the cluster, so that racing processes agree on it without a lock."""
    system = await management.state.client.call("GET", NAMESPACES.path(name="kube-system"))
    return f"user-{digest(system['metadata']['uid'], 5)}"


async def _create_admin(management: Management, id: str, must_change_password: bool) -> None:
    state = management.state
    await state.global_bindings.ensure(f"grb-{id}", globalRoleName=ADMIN_ROLE, userName=id)
    if must_change_password and not state.users.by_id:
        await management.settings.set("first-login", "true")
    await state.users.ensure(
        id,
        username=USERNAME,
        displayName="Default Admin",
        enabled=True,
        principalIds=[f"local://{id}"],
        mustChangePassword=must_change_password,
    )
