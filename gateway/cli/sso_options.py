"""The flags of `drover serve` that set up single sign-on."""

import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from gateway.cli.options import FILE, option
from gateway.sso.config import Config, is_private
from gateway.times import DAY

_GRACE_IN_RECHECKS, _LEAST_GRACE_IN_RECHECKS = 12, 4


def _pairs(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    if not all(text.find("=") > 0 for text in texts):
        raise click.BadParameter("give NAME=VALUE, such as access_type=offline")
    return {name: value for name, _, value in (text.partition("=") for text in texts)}


def with_sso(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags, and passes the command `sso` in their place: a Config, or None."""

    @option(
        "--oidc-issuer",
        default="",
        metavar="URL",
        help="Let people log in through this OpenID Connect provider.",
    )
    @option("--oidc-client-id", default="", metavar="ID", help="Drover's name at the provider.")
    @option(
        "--oidc-client-secret",
        default="",
        metavar="SECRET",
        help="None for a public client. Prefer DROVER_OIDC_CLIENT_SECRET.",
    )
    @option("--oidc-groups-claim", default="groups", show_default=True, metavar="CLAIM")
    @option(
        "--oidc-admin-group",
        default="",
        metavar="GROUP",
        help="Its members are admins while this flag is given.",
    )
    @option(
        "--oidc-scopes",
        default="",
        metavar="SCOPES",
        help="Default: those of profile, email, groups and offline_access that the provider offers.",
    )
    @option(
        "--oidc-parameter",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_pairs,
        help="Add this to the request that starts a login. An empty value leaves it out.",
    )
    @option("--oidc-ca", type=FILE, help="Trust this CA for the provider, in place of the system's.")
    @option(
        "--oidc-recheck-seconds",
        type=click.IntRange(1, DAY),
        default=300,
        show_default=True,
        help="A change at the provider takes effect within this time.",
    )
    @option(
        "--oidc-grace-seconds",
        type=click.IntRange(1, 30 * DAY),
        help=f"How long access may last while the provider is down. Default: {_GRACE_IN_RECHECKS} rechecks.",
    )
    @wraps(command)
    def run(**flags: Any) -> None:
        ours = {
            name.removeprefix("oidc_"): flags.pop(name) for name in list(flags) if name.startswith("oidc_")
        }
        # Credential plugins and the control plane inherit the environment.
        os.environ.pop("DROVER_OIDC_CLIENT_SECRET", None)
        command(sso=_config(**ours), **flags)

    return run


def _config(
    issuer: str,
    client_id: str,
    client_secret: str,
    groups_claim: str,
    admin_group: str,
    scopes: str,
    parameter: dict[str, str],
    ca: Path | None,
    recheck_seconds: int,
    grace_seconds: int | None,
) -> Config | None:
    from gateway.sso.people import group_principal

    if not (issuer or client_id or admin_group):
        return None
    if not (issuer and client_id):
        raise click.UsageError("single sign-on needs both --oidc-issuer and --oidc-client-id")
    if not is_private(issuer) or {"?", "#"} & {*issuer}:
        raise click.UsageError("--oidc-issuer must be an https URL with no query; http will do on loopback")
    if admin_group and not group_principal(admin_group):
        raise click.UsageError("--oidc-admin-group must be printable, with no blank at either end")
    grace_seconds = grace_seconds or _GRACE_IN_RECHECKS * recheck_seconds
    if grace_seconds < _LEAST_GRACE_IN_RECHECKS * recheck_seconds:
        raise click.UsageError(
            f"--oidc-grace-seconds must be at least {_LEAST_GRACE_IN_RECHECKS} times --oidc-recheck-seconds"
        )
    return Config(
        issuer=issuer,
        client_id=client_id,
        # A file that a secret is read from often ends in a line break.
        client_secret=client_secret.strip(),
        groups_claim=groups_claim,
        admin_group=admin_group,
        scopes=tuple(scopes.replace(",", " ").split()),
        parameters=parameter,
        ca=ca,
        recheck_seconds=recheck_seconds,
        grace_seconds=grace_seconds,
    )
