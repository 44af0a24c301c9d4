"""kubeadm keeps YAML documents as entries of ConfigMaps."""

from gateway.documents import DocumentError, load_yaml
from gateway.extensions.interface import Object, dig

# Real ones take a few kilobytes. This much is parsed in 25 ms at worst.
MAX_DOCUMENT_BYTES = 32 << 10


def document(config_map: Object, key: str) -> Object | str:
    """The entry's first document, or why there is none."""
    metadata, entry = config_map["metadata"], dig(config_map, "data", key)
    where = f"key {key} of ConfigMap {metadata['namespace']}/{metadata['name']}"
    if entry is None:
        return f"{where} is missing"
    if len(entry) > MAX_DOCUMENT_BYTES:
        return f"{where} is larger than the limit of {MAX_DOCUMENT_BYTES} bytes"
    try:
        documents = load_yaml(entry)
    except DocumentError as error:
        return f"{where} is malformed: {error}"
    return documents[0] if documents and type(documents[0]) is dict else f"{where} does not hold an object"
