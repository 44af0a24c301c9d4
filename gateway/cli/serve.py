"""The flags of `drover serve`."""

import gc
import ipaddress
import os
import re
from pathlib import Path
from typing import Any

import click

from gateway.cli.options import DIRECTORY, FILE, local_cluster_options, option
from gateway.cli.sso_options import with_sso
from gateway.sso.config import Config

_LISTEN = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*)):(\d{1,5})")
_ORIGIN = r"https?://(?:[A-Za-z0-9.-]+|\[[0-9a-fA-F:.]+\])(?::\d{1,5})?"


def _listen(context: click.Context, parameter: click.Parameter, text: str) -> tuple[str, int]:
    match = _LISTEN.fullmatch(text)
    if not match or int(match[3]) > 65535:
        raise click.BadParameter("give HOST:PORT, such as 127.0.0.1:9443 or [::]:443")
    return match[1] or match[2] or "0.0.0.0", int(match[3])


def _public_url(context: click.Context, parameter: click.Parameter, text: str) -> str:
    if text and not re.fullmatch(rf"{_ORIGIN}(?:/[\w.~%-]*)*", text, re.ASCII):
        raise click.BadParameter("give a URL such as https://drover.example.com")
    return text.rstrip("/")


def _origins(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> frozenset[str]:
    origins = frozenset(text.rstrip("/").lower() for text in texts)
    if not all(re.fullmatch(_ORIGIN, origin) for origin in origins):
        raise click.BadParameter(
            "give a scheme and host with no path or wildcard, such as http://localhost:8005"
        )
    return origins


def _networks(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> list[Any]:
    try:
        return [ipaddress.ip_network(text, strict=False) for text in texts]
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


@click.command()
@local_cluster_options
@option(
    "--attach",
    type=FILE,
    multiple=True,
    help="Serve each context of this kubeconfig to admins, with its own credential. Nothing is installed there.",
)
@option("--listen", default="127.0.0.1:9443", show_default=True, metavar="HOST:PORT", callback=_listen)
@option("--no-tls", is_flag=True, help="Serve plain HTTP. kubectl sends no token to such a server.")
@option("--tls-cert", type=FILE, help="Serve this certificate instead of one from Drover's own CA.")
@option("--tls-key", type=FILE, help="The key of --tls-cert.")
@option("--tls-ca", type=FILE, help="The CA that generated kubeconfigs trust, if not Drover's own.")
@option("--public-url", default="", metavar="URL", callback=_public_url, help="What links start with.")
@option(
    "--trusted-proxy",
    multiple=True,
    metavar="CIDR",
    callback=_networks,
    help="Believe forwarded headers from these addresses.",
)
@option(
    "--allow-origin",
    multiple=True,
    metavar="ORIGIN",
    callback=_origins,
    help="Let pages of this origin use Drover.",
)
@option("--warm", multiple=True, metavar="CLUSTER", help="Never release this cluster's cache; '*' for all.")
@option(
    "--idle-seconds",
    type=click.FloatRange(min=1),
    default=600,
    show_default=True,
    help="Release the cache of a cluster that nobody has used for this long.",
)
@option("--no-cache", multiple=True, metavar="TYPE", help="Leave this type out of every cache.")
@option("--dashboard", type=DIRECTORY, metavar="DIR", help="Serve this build of the Rancher Dashboard.")
@option("--api-ui", type=DIRECTORY, metavar="DIR", help="Serve Rancher's api-ui in place of the explorer.")
@option("--log-format", type=click.Choice(["json", "text"]), help="By default text on a terminal, else JSON.")
@option(
    "--audit-log",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the audit log here, not among the logs.",
)
@option("--audit-reads", is_flag=True, help="Audit every read, not only those of Secrets.")
@option("--sockets-per-user", type=click.IntRange(min=1), default=500, show_default=True)
@with_sso
def serve(
    *,
    attach: tuple[Path, ...],
    listen: tuple[str, int],
    no_tls: bool,
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_ca: Path | None,
    public_url: str,
    trusted_proxy: list[Any],
    allow_origin: frozenset[str],
    warm: tuple[str, ...],
    idle_seconds: float,
    no_cache: tuple[str, ...],
    dashboard: Path | None,
    api_ui: Path | None,
    log_format: str | None,
    audit_log: Path | None,
    audit_reads: bool,
    sockets_per_user: int,
    sso: Config | None,
    **local: Any,
) -> None:  # fmt: skip
    """Run the gateway.

    With no cluster named, it starts a control plane of its own as the local cluster. Every flag can be set
    as DROVER_<FLAG>. DROVER_BOOTSTRAP_PASSWORD sets the first password of the user admin.
    """
    # Importing and loading make many objects and few cycles, so the collector can run far less often. The middle
    # generation is kept small, since collecting it holds the event loop.
    gc.set_threshold(10_000, 1, 10)
    from gateway.apispec.call import Front
    from gateway.cli.startup import run
    from gateway.clusters.cluster import CachePolicy
    from gateway.settings import Settings

    if bool(tls_cert) != bool(tls_key) or (tls_cert and no_tls):
        raise click.UsageError("--tls-cert and --tls-key go together, and not with --no-tls")
    settings = Settings(
        data_dir=local["data_dir"],
        host=listen[0],
        port=listen[1],
        tls=not no_tls,
        tls_ca=tls_ca,
        tls_files=(tls_cert, tls_key) if tls_cert and tls_key else None,
        front=Front(public_url, trusted_proxy, allow_origin, inline_handlers=bool(api_ui)),
        caches=CachePolicy(frozenset(name.lower() for name in no_cache), frozenset(warm), idle_seconds),
        attach=attach,
        dashboard=dashboard,
        api_ui=api_ui,
        audit_reads=audit_reads,
        sockets_per_user=sockets_per_user,
        sso=sso,
        # Taken out of the environment, which credential plugins and the control plane inherit.
        bootstrap_password=os.environ.pop("DROVER_BOOTSTRAP_PASSWORD", None) or None,
    )
    run(settings, local, log_format, audit_log)
