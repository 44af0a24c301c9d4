"""Compresses stored objects. Objects of one type are much alike, so a busy type gets its own dictionary."""

from collections.abc import Callable

from zstandard import DICT_TYPE_RAWCONTENT, ZstdCompressionDict, ZstdCompressor, ZstdDecompressor

LEVEL = 1
# A dictionary is made from samples once this many objects have been packed, and again, from a wider
# choice, at each later count. Rows keep the one that packed them.
_MILESTONES = (64, 1024)
_SAMPLES = 12
_SAMPLE_BYTES = 8 << 10


class Codec:
    def __init__(self, dictionary: ZstdCompressionDict | None = None) -> None:
        options = {"write_checksum": False, "write_dict_id": False}
        self._compress = ZstdCompressor(LEVEL, dict_data=dictionary, **options).compress  # type: ignore[arg-type]
        self.unpack: Callable[[bytes], bytes] = ZstdDecompressor(dict_data=dictionary).decompress

    def pack(self, data: bytes) -> bytes:
        # compress() returns bytes that keep a buffer as large as its input, hence the copy.
        return bytes(memoryview(self._compress(data))) if data else b""


_GENERIC = Codec()


class Packer:
    def __init__(self) -> None:
        self._codec = _GENERIC
        self._seen = 0
        self._milestones = list(_MILESTONES)
        self._samples: list[bytes] = []

    def codec_for(self, *parts: bytes) -> Codec:
        """The codec for one object, whose parts may become a sample."""
        if self._milestones:
            self._seen += 1
            if self._seen % (self._milestones[0] // _SAMPLES) == 0:
                self._samples += (part[:_SAMPLE_BYTES] for part in parts)
            if self._seen == self._milestones[0]:
                dictionary = ZstdCompressionDict(b"".join(self._samples), dict_type=DICT_TYPE_RAWCONTENT)
                dictionary.precompute_compress(level=LEVEL)
                self._codec = Codec(dictionary)
                self._samples = []
                del self._milestones[0]
        return self._codec
