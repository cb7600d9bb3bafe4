"""Sketches the words of a call and the phrases of a result. See `fleetward_core.sketch`."""

from itertools import repeat
from string import ascii_letters, digits
from typing import Any

from fleetward_core.sketch import sketch

_CALL_CHARACTERS = 500
_MOST_VALUES = 50
_PHRASE_ENDS = b"\n.,;:!?"
_DIGITS = digits.encode()

# Bytes over 127 are kept, since they are the letters of other scripts.
_PUNCTUATION = bytes(set(range(128)) - set((ascii_letters + digits).encode()))
_TO_WORDS = bytes.maketrans(_PUNCTUATION + _DIGITS, b" " * len(_PUNCTUATION + _DIGITS))
_TO_PHRASES = bytes.maketrans(_PHRASE_ENDS, b" " * len(_PHRASE_ENDS))
_WITHIN_PHRASES = bytes(set(_PUNCTUATION) - set(_PHRASE_ENDS))


def call_sketch(text: str) -> str:
    """Of single words, since a call that is worded anew keeps its words but not their order."""
    words = text[:_CALL_CHARACTERS].encode(errors="replace").lower().translate(_TO_WORDS).split()
    return sketch(words)


def result_sketch(text: str) -> str:
    """Of phrases without their line numbers. Single words would make all of a file look alike."""
    phrases = text.encode(errors="replace").translate(_TO_PHRASES, _WITHIN_PHRASES).split()
    worded = list(filter(None, map(bytes.lstrip, phrases, repeat(_DIGITS))))
    is_data = len(worded) < len(phrases) / 2  # then the numbers are the content
    return sketch(phrases if is_data else worded)


def text_in(value: Any) -> str:
    """The values of a structure, one on each line. Its keys are the same in every call."""
    if isinstance(value, str):
        return value
    values, lines = [value], []
    for each in values:  # it grows, up to the limit
        if isinstance(each, dict | list):
            inner = list(each.values()) if isinstance(each, dict) else each
            values += inner[: max(_MOST_VALUES - len(values), 0)]
        elif each is not None:
            lines.append(str(each))
    return "\n".join(lines)
