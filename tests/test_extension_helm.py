"""Decoding a Helm release. The /v1 tests have what a client sees of one."""

import base64
import gzip

import pytest

from gateway.extensions import helm


def stored(document):
    return base64.b64encode(document).decode()


def test_helm_releases_are_known_by_kind_and_label():
    [payload] = helm.EXTENSION.payloads
    assert sorted(payload.types) == ["configmap", "secret"]
    assert payload.of({"metadata": {"labels": {"owner": "helm"}}, "data": {"release": "r"}}) == "r"
    assert payload.of({"metadata": {"labels": None}, "data": {"release": "r"}}) == ""


@pytest.mark.parametrize("pack", [gzip.compress, bytes])
def test_a_release_is_decoded(pack):
    text = stored(pack(b'{"name": "shop", "version": 2}'))
    assert helm.decode_release("ConfigMap", text) == {"name": "shop", "version": 2}
    assert helm.decode_release("Secret", stored(text.encode())) == {"name": "shop", "version": 2}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a",
        "é",
        stored(b"{"),
        stored(b'"\xff"'),
        stored(b"\x1f\x8b\x08junk" * 9),
        stored(gzip.compress(b"{}")[:-4]),
    ],
    ids=["empty", "not base64", "not ASCII", "not JSON", "not UTF-8", "not gzip", "cut short"],
)
def test_a_malformed_release_is_refused(text):
    assert helm.decode_release("ConfigMap", text) is None


def test_a_release_beyond_the_limits_is_refused():
    def decode(document):
        return helm.decode_release("ConfigMap", stored(gzip.compress(document, 1)))

    def nested(depth):
        return b"[" * depth + b"]" * depth

    assert decode(nested(helm.MAX_RELEASE_DEPTH)) is not None
    assert decode(nested(helm.MAX_RELEASE_DEPTH + 1)) is None
    assert decode(nested(100_000)) is None
    assert decode(b"{}" + b" " * helm.MAX_RELEASE_BYTES) is None
    assert decode(b"[" + b"0," * helm.MAX_RELEASE_VALUES + b"0]") is None
