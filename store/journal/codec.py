"""The stored form of a journal entry.

An entry is an observation as JSON. A body is one format byte, then the JSON compressed: of one entry in
the tail, and in a block of several, with a NUL between them, which JSON never holds.
"""

import re
import threading
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from importlib.resources import files

import msgspec
import zstandard

from history.errors import HistoryError
from history.journal.observations import Observation, change_id, fingerprint, identity, subject_of
from history.kubernetes.objects import Instant, Kept, Ref
from history.kubernetes.trimming.decoding import in_utc

# Format 1 is a zstd frame without its magic number, made with this dictionary. It was trained on the
# two stories recordings and can never change: a better one would be format 2.
_FORMAT = b"\x01"
_DICTIONARY = files("store.journal").joinpath("dictionary-1.zstd").read_bytes()

# A time is stored as it came, and a file can give it an offset.
_OFFSET = re.compile(rb"T\d\d:\d\d:[\d.]+[+-]")


class _Dated(Kept):
    observed_at: Instant


_decode_time = msgspec.json.Decoder(_Dated).decode
to_json = msgspec.json.Encoder().encode
from_json = msgspec.json.Decoder(Observation).decode


class DamagedEntryError(HistoryError):
    def __init__(self) -> None:
        super().__init__("an entry of the journal is damaged; `kueue-history verify` says which")


class _Zstd(threading.local):
    """A zstd context serves one thread."""

    def __init__(self) -> None:
        dictionary = zstandard.ZstdCompressionDict(_DICTIONARY)
        magicless = zstandard.FORMAT_ZSTD1_MAGICLESS

        def compressor(level: int, size: int, **tuning: int) -> Callable[[bytes], bytes]:
            parameters = zstandard.ZstdCompressionParameters.from_level(
                level,
                source_size=size,
                dict_size=len(_DICTIONARY),
                format=magicless,
                write_dict_id=0,
                **tuning,
            )
            # Each has its own, which zstd then prepares once.
            own = zstandard.ZstdCompressionDict(_DICTIONARY)
            own.precompute_compress(compression_params=parameters)
            return zstandard.ZstdCompressor(dict_data=own, compression_params=parameters).compress

        self.compress, self.compress_block = compressor(3, 2000), compressor(5, 128_000, min_match=7)
        self.decompress = zstandard.ZstdDecompressor(dict_data=dictionary, format=magicless).decompress


_zstd = _Zstd()


def pack(entry: bytes) -> bytes:
    return _FORMAT + _zstd.compress(entry)


def pack_many(entries: Iterable[bytes]) -> bytes:
    return _FORMAT + _zstd.compress_block(b"\0".join(entries))


def unpack(body: bytes) -> bytes:
    """Empty if it is damaged, so that a reader can still say which entry it was."""
    try:
        return _zstd.decompress(body[1:], allow_extra_data=False) if body[:1] == _FORMAT else b""
    except (zstandard.ZstdError, MemoryError):
        return b""


def unpack_many(body: bytes) -> list[bytes]:
    # `split` looks at one byte at a time, and takes twice as long.
    text, entries, start = unpack(body), [], 0
    while (end := text.find(0, start)) >= 0:
        entries.append(text[start:end])
        start = end + 1
    return [*entries, text[start:]]


def parse(text: bytes) -> Observation:
    try:
        return in_utc(from_json(text)) if _OFFSET.search(text) else from_json(text)
    except ValueError:
        raise DamagedEntryError from None


def time_of(text: bytes) -> datetime:
    """An entry's time of observation, without decoding the rest."""
    try:
        return _decode_time(text).observed_at.astimezone(UTC)
    except ValueError:
        raise DamagedEntryError from None


def subject_key(cluster: str, who: str | Ref) -> int:
    return fingerprint(f"{cluster} {who if isinstance(who, str) else identity(who)}")


def keys_of(cluster: str, observation: Observation) -> tuple[int, int]:
    """The journal's `subject` and `change` columns."""
    return subject_key(cluster, subject_of(observation)), fingerprint(change_id(observation))
