"""Certificate authorities kept on disk, for Drover's listener and the embedded control plane.

Everything here is "make it so": what is on disk is kept while it still serves, so that clients who
trust a CA or hold a kubeconfig survive a restart.
"""

import fcntl
import hashlib
import ipaddress
import os
import tempfile
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from gateway.errors import SetupError

LOOPBACK = ("localhost", "127.0.0.1", "::1")
CA_LIFETIME = timedelta(days=3650)
# macOS refuses a server certificate that is valid for more than 825 days.
LEAF_LIFETIME = timedelta(days=820)
# Certificates are renewed only at start, so this is how long a process can be sure to run.
RENEW_BEFORE = timedelta(days=400)
CLOCK_SKEW = timedelta(days=1)


class Pair(NamedTuple):
    cert: Path
    key: Path


class Authority:
    """The CA in `directory/<name>.crt` and `.key`, made on first use. Callers keep other writers out."""

    def __init__(self, directory: Path, name: str) -> None:
        self._directory = directory
        self.files = _pair(directory, name)
        self._key = private_key(self.files.key)
        self._cert = _usable(self.files.cert, self._key) or self._self_signed(name)

    def issue(self, name: str, common_name: str, *, group: str = "", hosts: Iterable[str] = ()) -> Pair:
        """A client certificate in `<name>.crt` and `.key`; with `hosts`, it is a server's as well."""
        files = _pair(self._directory, name)
        key = private_key(files.key)
        subject = _subject(common_name, group)
        names = [_alternative_name(host) for host in dict.fromkeys(hosts)]
        kept = _usable(files.cert, key)
        if kept and (kept.subject, kept.issuer, _hosts(kept)) == (subject, self._cert.subject, set(names)):
            return files

        purposes = [ExtendedKeyUsageOID.CLIENT_AUTH]
        draft = _draft(subject, key, is_ca=False)
        if names:
            purposes.append(ExtendedKeyUsageOID.SERVER_AUTH)
            draft = draft.add_extension(x509.SubjectAlternativeName(names), critical=False)
        draft = draft.add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
        self._sign(draft.issuer_name(self._cert.subject), files.cert)
        return files

    def _self_signed(self, name: str) -> x509.Certificate:
        # The key's fingerprint keeps two installations apart in one trust store, and shows which
        # leaves an earlier key signed.
        fingerprint = x509.SubjectKeyIdentifier.from_public_key(self._key.public_key()).digest.hex()
        subject = _subject(f"drover-{name}-{fingerprint[:12]}")
        return self._sign(_draft(subject, self._key, is_ca=True).issuer_name(subject), self.files.cert)

    def _sign(self, draft: x509.CertificateBuilder, path: Path) -> x509.Certificate:
        signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        cert = draft.add_extension(signer, critical=False).sign(self._key, hashes.SHA256())
        write_atomically(path, cert.public_bytes(serialization.Encoding.PEM), mode=0o644)
        return cert


def serving_certificate(data_dir: Path, hosts: Iterable[str]) -> tuple[Path, Path]:
    """The certificate and key for Drover's listener, signed by `data_dir/ca.crt`."""
    names = sorted({*LOOPBACK, *hosts})
    # One pair per set of hosts: processes that share the directory never replace each other's.
    digest = hashlib.sha256(" ".join(names).encode()).hexdigest()[:8]
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (data_dir / "ca.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return Authority(data_dir, "ca").issue(f"serving-{digest}", "drover", hosts=names)
    except OSError as error:
        raise SetupError(f"cannot keep certificates in {data_dir}: {error}") from error


def private_key(path: Path) -> ec.EllipticCurvePrivateKey:
    """The key in `path`, made on first use."""
    if not path.exists():
        pem = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            # Kubernetes reads a service account's public key out of this form, but not out of PKCS #8.
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        write_atomically(path, pem)
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except (ValueError, TypeError) as error:
        raise _damaged(path) from error
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise _damaged(path)
    return key


def write_atomically(path: Path, content: bytes, mode: int = 0o600) -> None:
    """Readers, and the next start after a crash, see the old file or the new one, never a part."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as file:
        file.write(content)
        file.flush()
        os.fchmod(file.fileno(), mode)
        os.fsync(file.fileno())
    Path(file.name).replace(path)


def _pair(directory: Path, name: str) -> Pair:
    return Pair(directory / f"{name}.crt", directory / f"{name}.key")


def _damaged(path: Path) -> SetupError:
    return SetupError(f"{path} is damaged or not Drover's: restore it, or remove it to get a new one")


def _usable(path: Path, key: ec.EllipticCurvePrivateKey) -> x509.Certificate | None:
    if not path.exists():
        return None
    try:
        cert = x509.load_pem_x509_certificate(path.read_bytes())
    except ValueError as error:
        raise _damaged(path) from error
    now = datetime.now(UTC)
    in_date = cert.not_valid_before_utc <= now < cert.not_valid_after_utc - RENEW_BEFORE
    return cert if in_date and cert.public_key() == key.public_key() else None


def _subject(common_name: str, group: str = "") -> x509.Name:
    parts = {NameOID.ORGANIZATION_NAME: group, NameOID.COMMON_NAME: common_name}
    return x509.Name([x509.NameAttribute(oid, value) for oid, value in parts.items() if value])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        pass
    try:
        return x509.DNSName(host.encode("idna").decode())
    except UnicodeError as error:
        raise SetupError(f"{host!r} is neither a host name nor an IP address") from error


def _hosts(cert: x509.Certificate) -> set[x509.GeneralName]:
    extensions = (extension.value for extension in cert.extensions)
    return {name for value in extensions if isinstance(value, x509.SubjectAlternativeName) for name in value}


def _draft(subject: x509.Name, key: ec.EllipticCurvePrivateKey, *, is_ca: bool) -> x509.CertificateBuilder:
    start = datetime.now(UTC) - CLOCK_SKEW
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_ca,
        crl_sign=is_ca,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + (CA_LIFETIME if is_ca else LEAF_LIFETIME))
        .add_extension(x509.BasicConstraints(ca=is_ca, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )
