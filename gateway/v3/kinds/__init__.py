"""What Kubernetes' own kinds need beyond their declarations."""

from gateway.v3.declarations import Codec
from gateway.v3.kinds.namespaces import Namespaces
from gateway.v3.types import ApiType

TYPES: dict[str, type[ApiType]] = {"namespace": Namespaces}
CODECS: dict[str, Codec] = {}
