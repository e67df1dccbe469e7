"""The stored form of a journal entry.

An entry is an observation as JSON. A body is one format byte, then the JSON compressed on its own, so
that any entry can be read, verified or pruned without its neighbours.
"""

import re
import threading
from importlib.resources import files

import msgspec
import zstandard

from history.errors import HistoryError
from history.journal.observations import Observation, change_id, fingerprint, identity, subject_of
from history.kubernetes.decoding import in_utc
from history.kubernetes.objects import Ref

# Format 1 is a zstd frame without its magic number, made with this dictionary. It was trained on the
# two stories recordings and can never change: a better one would be format 2.
_FORMAT = b"\x01"
_DICTIONARY = files("store.journal").joinpath("dictionary-1.zstd").read_bytes()

# A time is stored as it came, and a file can give it an offset.
_OFFSET = re.compile(rb"T\d\d:\d\d:[\d.]+[+-]")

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
        parameters = zstandard.ZstdCompressionParameters.from_level(
            3, source_size=2000, dict_size=len(_DICTIONARY), format=magicless, write_dict_id=0
        )
        self.compress = zstandard.ZstdCompressor(dict_data=dictionary, compression_params=parameters).compress
        self.decompress = zstandard.ZstdDecompressor(dict_data=dictionary, format=magicless).decompress


_zstd = _Zstd()


def pack(entry: bytes) -> bytes:
    return _FORMAT + _zstd.compress(entry)


def unpack(body: bytes) -> bytes:
    if body[:1] != _FORMAT:
        raise DamagedEntryError
    try:
        return _zstd.decompress(body[1:], allow_extra_data=False)
    except (zstandard.ZstdError, MemoryError):
        raise DamagedEntryError from None


def read(body: bytes) -> Observation:
    try:
        text = unpack(body)
        return in_utc(from_json(text)) if _OFFSET.search(text) else from_json(text)
    except ValueError:
        raise DamagedEntryError from None


def subject_key(cluster: str, who: str | Ref) -> int:
    return fingerprint(f"{cluster} {who if isinstance(who, str) else identity(who)}")


def keys_of(cluster: str, observation: Observation) -> tuple[int, int]:
    """The journal's `subject` and `change` columns."""
    return subject_key(cluster, subject_of(observation)), fingerprint(change_id(observation))
