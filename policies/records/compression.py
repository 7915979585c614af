"""Unpacks Argo's `compressedNodes` a chunk at a time."""

import base64
import zlib
from collections.abc import Iterator

import brotli
import zstandard

# The stored form is at most 1.5 MiB, and real node maps shrink 10 to 30 times.
LARGEST = 64 << 20
_CHUNK = 256 << 10
_ZSTD_WINDOW = 32 << 20


def _gzip(packed: bytes) -> Iterator[bytes]:
    stream = zlib.decompressobj(wbits=31)
    while chunk := stream.decompress(packed, _CHUNK):
        yield chunk
        packed = stream.unconsumed_tail
    if not stream.eof or stream.unused_data:
        raise ValueError("they are not one whole gzip stream")


def _zstd(packed: bytes) -> Iterator[bytes]:
    decompressor = zstandard.ZstdDecompressor(max_window_size=_ZSTD_WINDOW)
    stream = decompressor.stream_reader(packed, read_across_frames=True)
    while chunk := stream.read(_CHUNK):
        yield chunk


def _brotli(packed: bytes) -> Iterator[bytes]:
    stream = brotli.Decompressor()
    while not stream.is_finished() and (chunk := stream.process(packed, output_buffer_limit=_CHUNK)):
        yield chunk
        packed = b""


def unpack(text: str) -> Iterator[bytes]:
    """Raises ValueError. Argo tells the formats apart in the same way."""
    packed, size = base64.b64decode(text), 0
    expand = _gzip if packed[:2] == b"\x1f\x8b" else _zstd if packed[:4] == b"\x28\xb5\x2f\xfd" else _brotli
    try:
        for chunk in expand(packed):
            if (size := size + len(chunk)) > LARGEST:
                raise ValueError(f"they expand past {LARGEST >> 20} MiB")
            yield chunk
    except (zlib.error, zstandard.ZstdError, brotli.error) as error:
        raise ValueError(str(error)) from error
