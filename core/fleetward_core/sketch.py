"""A bottom-k sketch: a small sample of a text's pieces, which shows how alike two texts are.

The sample is the pieces with the lowest CRC-32, so texts that share pieces sample the same ones.
It is stored as four hexadecimal digits for each piece. Stored sketches are compared with new
ones, so this format can never change.
"""

from array import array
from codecs import utf_16_le_decode  # `bytes.decode` would look the codec up each time
from collections.abc import Iterable
from struct import pack
from zlib import crc32

SIZE = 32


def sketch(pieces: Iterable[bytes]) -> str:
    lowest = sorted(set(map(crc32, pieces)))[:SIZE]
    # The high bits chose the sample, so only the low bits are evenly spread.
    return array("H", pack(f"<{len(lowest)}I", *lowest))[::2].tobytes().hex()


def pieces_of(stored: str | None) -> str:
    """One character for each piece, since a string is small and quick to search."""
    try:
        return utf_16_le_decode(bytes.fromhex(stored or ""), "surrogatepass", True)[0][:SIZE]
    except ValueError:  # an imported file may hold anything
        return ""


def likeness(one: str, other: str) -> float:
    """The Jaccard index of two results of `pieces_of`: 0 with nothing shared, and 1 if equal."""
    shared = sum(map(other.__contains__, one))
    return shared / (len(one) + len(other) - shared) if shared else 0.0
