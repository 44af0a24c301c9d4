"""Which Drover the client commands talk to: flags, then DROVER_ variables, then what `drover login` saved."""

import json
from collections.abc import Callable
from dataclasses import asdict
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gateway.cli.options import FILE, F, default_data_dir, option
from gateway.errors import SetupError

if TYPE_CHECKING:
    from gateway.client.endpoint import Endpoint

DEFAULT_URL = "https://127.0.0.1:9443"


def cacert_option(command: F) -> F:
    return option("--cacert", type=FILE, help="Trust this CA: ca.crt in the server's data directory.")(
        command
    )


def with_endpoint(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags, and passes the command an `endpoint` in their place."""

    @option("--url", metavar="URL", help="The server. Default: the one last logged in to.")
    @option("--token", metavar="TOKEN", help="Default: the one from `drover login`. Prefer DROVER_TOKEN.")
    @cacert_option
    @wraps(command)
    def run(url: str | None, token: str | None, cacert: Path | None, **arguments: Any) -> None:
        endpoint = choose(url, token, cacert)
        if not endpoint.token:
            raise SetupError(f"you are not logged in to {endpoint.url}; run `drover login {endpoint.url}`")
        command(endpoint=endpoint, **arguments)

    return run


def choose(url: str | None, token: str | None, cacert: Path | None) -> "Endpoint":
    from gateway.client.endpoint import Endpoint

    saved = _load() or Endpoint(DEFAULT_URL)
    # What was saved for one server is never sent to another.
    if url and Endpoint(url).url != saved.url:
        saved = Endpoint(url)
    own = default_data_dir() / "ca.crt"
    ca = _read(cacert) if cacert else saved.ca
    if not cacert and own.is_file() and (own_ca := _read(own)) not in ca:
        ca += own_ca
    return Endpoint(saved.url, (token or saved.token).strip(), ca)


def save(endpoint: "Endpoint") -> Path:
    write_private(_file(), json.dumps(asdict(endpoint), indent=2).encode())
    return _file()


def write_private(path: Path, content: bytes) -> None:
    from gateway.pki import write_atomically

    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, content)
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from error


def _file() -> Path:
    return Path(click.get_app_dir("drover")) / "login.json"


def _load() -> "Endpoint | None":
    import msgspec

    from gateway.client.endpoint import Endpoint

    try:
        return msgspec.json.decode(_read(_file()), type=Endpoint) if _file().exists() else None
    except msgspec.DecodeError:
        raise SetupError(f"{_file()} is damaged; delete it and log in again") from None


def _read(path: Path) -> str:
    try:
        return path.read_text("ascii", "ignore").strip() + "\n"
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from error
