"""What the operator has chosen for one run of `drover serve`."""

from dataclasses import dataclass, field
from pathlib import Path

from gateway.apispec.call import Front
from gateway.clusters.cluster import CachePolicy


@dataclass(frozen=True)
class Settings:
    data_dir: Path
    host: str = "127.0.0.1"
    port: int = 9443
    tls: bool = True
    # The certificate and key to serve. Without them Drover issues its own.
    tls_files: tuple[Path, Path] | None = None
    front: Front = field(default_factory=Front)
    caches: CachePolicy = field(default_factory=CachePolicy)
    attach: tuple[Path, ...] = ()
    dashboard: Path | None = None
    # Rancher's own api-ui, served in place of the explorer.
    api_ui: Path | None = None
    sockets_per_user: int = 500
    bootstrap_password: str | None = field(default=None, repr=False)
