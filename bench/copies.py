"""Multiplies a control plane's pods inside its etcd, many times faster than the API server would take them.

A stored pod is protobuf, where text can be swapped for other text of the same length. The API server must be
down meanwhile, since its watch cache expects one object in each revision.
"""

import re
import ssl
from base64 import b64decode
from collections.abc import Iterator
from pathlib import Path
from random import Random
from uuid import UUID

import httpx
import msgspec

from gateway.embedded.install import APISERVER
from gateway.embedded.plane import ControlPlane

# A pod's name ends in its serial number, in this many hexadecimal digits.
SERIAL_DIGITS = 5
_PODS = b"/registry/pods/"
_PAST_PODS = b"/registry/pods0"
# etcd's limit on the operations of one transaction.
_BATCH = 128
# Keeps a reply under the 4 MB of its JSON gateway.
_PAGE = 500
_UID = re.compile(rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def copy_pods(plane: ControlPlane, directory: Path, total: int) -> None:
    """Add pods until there are `total`, which differ from those there in their serial numbers and uids."""
    pki, rng = directory / "pki", Random("copies")
    tls = ssl.create_default_context(cafile=pki / "etcd-ca.crt")
    tls.load_cert_chain(pki / "etcd-client.crt", pki / "etcd-client.key")
    port = msgspec.json.decode((directory / "ports.json").read_bytes())[1]
    plane.stop(APISERVER)
    with httpx.Client(base_url=f"https://127.0.0.1:{port}", verify=tls, timeout=120, trust_env=False) as etcd:
        originals = list(_stored_pods(etcd))
        puts = []
        for key, value in originals:
            name = key.rpartition(b"/")[2]
            for serial in range(int(name[-SERIAL_DIGITS:], 16), total, len(originals))[1:]:
                renamed = b"%b%0*x" % (name[:-SERIAL_DIGITS], SERIAL_DIGITS, serial)
                uid = str(UUID(bytes=rng.randbytes(16), version=4)).encode()
                copy = _UID.sub(uid, value.replace(name, renamed), count=1)
                puts.append({"requestPut": {"key": key.replace(name, renamed), "value": copy}})
        for start in range(0, len(puts), _BATCH):
            body = msgspec.json.encode({"success": puts[start : start + _BATCH]})
            etcd.post("/v3/kv/txn", content=body).raise_for_status()
    plane.start(APISERVER)
    plane.wait_ready()


def _stored_pods(etcd: httpx.Client) -> Iterator[tuple[bytes, bytes]]:
    start, more = _PODS, True
    while more:
        span = msgspec.json.encode({"key": start, "range_end": _PAST_PODS, "limit": _PAGE})
        page = etcd.post("/v3/kv/range", content=span).raise_for_status().json()
        stored = [(b64decode(each["key"]), b64decode(each["value"])) for each in page["kvs"]]
        yield from stored
        start, more = stored[-1][0] + b"\0", page.get("more")
