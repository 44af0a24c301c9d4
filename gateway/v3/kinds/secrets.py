"""The secret family. A Secret's `type` picks its /v3 type, and each comes namespaced and project-wide."""

from collections.abc import Mapping
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from gateway.clusters.cluster import LOCAL
from gateway.management.kinds import PROJECT_SECRET
from gateway.management.model import backing_namespace
from gateway.query.fields import label_field
from gateway.query.terms import Clause, equals
from gateway.shapes import Object, dig, mapping, text
from gateway.times import format_time
from gateway.v1.types import Viewer
from gateway.v3.codecs import CODECS as COMMON
from gateway.v3.codecs import dump_json, from_base64, parse_json, to_base64
from gateway.v3.context import Context
from gateway.v3.declarations import Codec, Shape, Where
from gateway.v3.mapped import Mapped
from gateway.v3.types import ApiType
from gateway.v3.validation import invalid

DOCKER_TYPE, DOCKER_KEY = "kubernetes.io/dockerconfigjson", ".dockerconfigjson"
SUBTYPES = {
    "kubernetes.io/tls": "certificate",
    DOCKER_TYPE: "dockerCredential",
    "kubernetes.io/basic-auth": "basicAuth",
    "kubernetes.io/ssh-auth": "sshAuth",
    "kubernetes.io/service-account-token": "serviceAccountToken",
}

# It repeats the whole Secret, passwords included.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_BAD_CERTIFICATE = (ValueError, x509.InvalidVersion, x509.DuplicateExtension, UnsupportedAlgorithm)


def namespaced(id: str) -> str:
    return f"namespaced{id[0].upper()}{id[1:]}"


class NamespacedSecrets(Mapped):
    recomputed = ("kind",)

    def __init__(self, shape: Shape, peers: Mapping[str, ApiType]) -> None:
        super().__init__(shape, peers)
        self._subtypes = {type: namespaced(id) for type, id in SUBTYPES.items()}

    def variant(self, obj: Object) -> Mapped:
        return self.peer(self._subtypes.get(text(obj.get("type")), self.base))

    async def concrete(self, context: Context, id: str, body: Object) -> ApiType:
        return self.variant(await self.stored(context, id)) if id else self

    def extend(self, obj: Object, fields: Object, where: Where) -> None:
        if kind := SUBTYPES.get(text(obj.get("type"))):
            fields["kind"] = kind
        if kind == "certificate":
            fields |= _describe(text(fields.get("certs")))

    async def complete(self, context: Context, obj: Object, before: Object | None, fields: Object) -> None:
        if before is None:
            obj["type"] = next((full for full, kind in SUBTYPES.items() if kind == obj["type"]), obj["type"])
        if "certs" in self.shape.fields and obj.get("data") != dig(before, "data"):
            _check_pair(*(text(from_base64(dig(obj, "data", key))) for key in ("tls.crt", "tls.key")))


class ProjectSecrets(NamespacedSecrets):
    """Kept in the project's backing namespace in the local cluster, and copied from there."""

    def __init__(self, shape: Shape, peers: Mapping[str, ApiType]) -> None:
        super().__init__(shape, peers)
        self._subtypes = SUBTYPES

    async def viewer(self, context: Context) -> Viewer:
        return await context.enter(LOCAL)

    def namespaces(self, context: Context) -> frozenset[str]:
        return frozenset([backing_namespace(context.project_id)])

    def within(self, context: Context) -> list[Clause]:
        project = context.project_id.partition(":")[2]
        return [*super().within(context), (equals(label_field(PROJECT_SECRET), [project]),)]

    def placed(self, context: Context, fields: Object) -> str:
        return backing_namespace(context.project_id)

    def extend(self, obj: Object, fields: Object, where: Where) -> None:
        super().extend(obj, fields, where)
        fields["namespaceId"] = None

    async def complete(self, context: Context, obj: Object, before: Object | None, fields: Object) -> None:
        await super().complete(context, obj, before, fields)
        obj["metadata"].setdefault("labels", {})[PROJECT_SECRET] = context.project_id.partition(":")[2]


def _describe(certs: str) -> Object:
    """Of the first certificate, or nothing if it cannot be read."""
    try:
        certificate = x509.load_pem_x509_certificate(certs.encode())
        names = [
            str(name.value)
            for extension in certificate.extensions
            if isinstance(extension.value, x509.SubjectAlternativeName)
            for name in extension.value
            if isinstance(name, x509.DNSName | x509.IPAddress)
        ]
        return {
            "cn": _common_name(certificate.subject),
            "issuer": _common_name(certificate.issuer),
            "issuedAt": format_time(certificate.not_valid_before_utc.timestamp()),
            "expiresAt": format_time(certificate.not_valid_after_utc.timestamp()),
            "serialNumber": str(certificate.serial_number),
            "certFingerprint": certificate.fingerprint(SHA1()).hex(":").upper(),
            "subjectAlternativeNames": names,
        }
    except (*_BAD_CERTIFICATE, x509.UnsupportedGeneralNameType):
        return {}


def _common_name(name: x509.Name) -> str:
    return ", ".join(str(each.value) for each in name.get_attributes_for_oid(x509.NameOID.COMMON_NAME))


def _check_pair(certs: str, key: str) -> None:
    try:
        public = x509.load_pem_x509_certificate(certs.encode()).public_key()
    except _BAD_CERTIFICATE:
        raise invalid("InvalidFormat", "certs", "must be certificates in PEM form") from None
    try:
        # The key is only compared, never used, and checking an RSA key's primes is slow.
        private = load_pem_private_key(key.encode(), None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise invalid(
            "InvalidFormat", "key", "must be a private key in PEM form, with no passphrase"
        ) from None
    if private.public_key() != public:
        raise invalid("InvalidFormat", "key", "does not belong to the first certificate")


def docker_config(stored: Any) -> Object:
    return mapping(parse_json(from_base64(stored)))


def _inside_auth(login: Any) -> Object:
    username, colon, password = text(from_base64(dig(login, "auth"))).partition(":")
    return {"username": username, "password": password} if colon else {}


def _registries(stored: Any, where: Where) -> Object:
    """`docker login` keeps the name and password only in `auth`."""
    logins = mapping(docker_config(stored).get("auths"))
    return {host: _inside_auth(login) | mapping(login) for host, login in logins.items()}


def _set_registries(given: Object | None, stored: Any, where: Where) -> str | None:
    config, earlier, auths = docker_config(stored), _registries(stored, where), {}
    for host, login in (given or {}).items():
        changed = {key for key in ("auth", "password") if login.get(key) != dig(earlier, host, key)}
        if host not in earlier and not changed and earlier.keys() - (given or {}).keys():
            raise invalid("MissingRequired", "password", f"must be given again for the new registry {host}")
        if login == earlier.get(host):
            login = config["auths"][host]
        elif changed == {"auth"}:
            login.pop("password", None)
            login |= _inside_auth(login)
        elif login.get("password"):
            login["auth"] = to_base64(f"{login.get('username', '')}:{login['password']}")
        auths[host] = login
    return to_base64(dump_json(config | {"auths": auths}))


def _annotations(stored: Object, where: Where) -> Object:
    return {key: value for key, value in stored.items() if key != _LAST_APPLIED}


def _set_annotations(given: Object | None, stored: Object | None, where: Where) -> Object:
    hidden = {key: value for key, value in (stored or {}).items() if key == _LAST_APPLIED}
    return mapping(COMMON["guarded"].encode(given, stored, where)) | hidden


CODECS = {
    "registries": Codec(_registries, _set_registries),
    "secretAnnotations": Codec(_annotations, _set_annotations),
}
