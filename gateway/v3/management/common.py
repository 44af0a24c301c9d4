"""What the management types share."""

from gateway.management.accounts import Account
from gateway.v3.context import Context


def account(context: Context) -> Account:
    return Account(context.management, context.caller.identity, context.caller.token)
