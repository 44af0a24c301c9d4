"""What the management types share."""

from gateway.management.accounts import Account
from gateway.v3.context import Context


def account(context: Context) -> Account:
    return context.caller.account(context.management)
