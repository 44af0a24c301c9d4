"""Puts single sign-on in place, or takes away what an earlier run's flags gave."""

from contextlib import AsyncExitStack
from functools import partial

from gateway.management.reconcile.leader import SWEEP_SECONDS, Leader
from gateway.management.service import Management
from gateway.sso.config import Config
from gateway.sso.people import follow_flags
from gateway.sso.vault import Vault


async def start_sso(
    config: Config | None, management: Management, leader: Leader, stack: AsyncExitStack
) -> None:
    """Before the leader starts."""
    await follow_flags(management.state, config)
    # While replicas are being replaced their flags differ, and those of the last leader must win.
    leader.chores.append((partial(follow_flags, management.state, config), SWEEP_SECONDS))
    if config is None:
        return
    # Authlib is slow to import.
    from gateway.sso.provider import Provider
    from gateway.sso.recheck import Recheck
    from gateway.sso.routes import Routes

    provider, vault = Provider(config), Vault(management.state.client)
    stack.push_async_callback(provider.close)
    recheck = Recheck(management, provider, vault)
    stack.push_async_callback(recheck.close)
    leader.chores.append((recheck.run, recheck.seconds))
    management.users.sign_on = Routes(management, provider, vault)
