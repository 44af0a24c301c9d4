"""What the operator has chosen for one run of `drover serve`."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from gateway.apispec.call import Front
from gateway.clusters.cluster import CachePolicy
from gateway.sso.config import Config

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


@dataclass(frozen=True)
class Settings:
    data_dir: Path
    host: str = "127.0.0.1"
    port: int = 9443
    tls: bool = True
    # The certificate and key to serve. Without them Drover issues its own.
    tls_files: tuple[Path, Path] | None = None
    # The CA that clients should trust, where that is not Drover's own.
    tls_ca: Path | None = None
    front: Front = field(default_factory=Front)
    caches: CachePolicy = field(default_factory=CachePolicy)
    attach: tuple[Path, ...] = ()
    dashboard: Path | None = None
    # Rancher's own api-ui, served in place of the explorer.
    api_ui: Path | None = None
    audit_reads: bool = False
    sockets_per_user: int = 500
    sso: Config | None = None
    bootstrap_password: str | None = field(default=None, repr=False)

    def url(self, port: int) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        host = f"[{host}]" if ":" in host else host
        return self.front.public_url or f"{'https' if self.tls else 'http'}://{host}:{port}"

    @property
    def ca_file(self) -> Path | None:
        """The one that was named, else Drover's own if it serves a certificate from that."""
        return self.tls_ca or (self.data_dir / "ca.crt" if self.tls and not self.tls_files else None)

    def authority(self) -> str:
        """Only the certificates: this is published, and a PEM file may hold a key too."""
        text = self.ca_file.read_text(errors="replace") if self.ca_file else ""
        return "".join(f"{certificate}\n" for certificate in _CERTIFICATE.findall(text))
