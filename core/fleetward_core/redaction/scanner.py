"""Finds where the secrets are in a text, looking through colour codes and layers of escapes."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cache, partial

from fleetward_core.compat import re
from fleetward_core.redaction import assignments
from fleetward_core.redaction.names import looks_generated, secrecy
from fleetward_core.redaction.rules import RULES, Span, linear, matcher

_Finder = Callable[[bytes], Iterator[Span]]

_MOST_LAYERS = 4
_COLOUR = re.compile(
    rb"(?:\x1b|\^\[|\\{1,16}+(?:u001[bB]|x1[bB]|033|e))(?:\[[0-9;:?]{0,40}+[A-Za-z]|\(B)"
    rb"| \[[0-9;]{1,40}+m"  # a colour code whose ESC `inert` replaced with a space
)
_COLOUR_HINT = r"\x1b|\^\[| \[[0-9;]+m|\\(?:u001[bB]|x1[bB]|033|e[\[(])"
_ESCAPE = re.compile(rb"""\\(?:u00[0-7][0-9a-fA-F]|["'\\/nrt])""")
_ESCAPE_OR_QUOTE = re.compile(b'(%b|")' % _ESCAPE.pattern)
# A quote that is not escaped ends the string that holds the escapes, so no secret goes past it.
_UNESCAPED = {
    b'"': b"\0",
    **{
        b"\\%c" % code: b"%c" % byte
        for code, byte in zip(b"\"'\\/nrt", b"\"'\\/\n\r\t", strict=True)
    },
    **{form % byte: b"%c" % byte for byte in range(128) for form in (b"\\u%04x", b"\\u%04X")},
}
_LIST_COMMA = re.compile(rb"""["'], ?["']""")
_LISTED_FLAG = re.compile(rb""",(?<=["'],) ?["']-""")  # a literal first is searched faster

_KEY_HEADER = r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----|Private-Lines: \d+"
_KEY_HEADERS = re.compile(_KEY_HEADER.encode())
_KEY_BODY = re.compile(rb"(?:[^-]|-(?!----)){0,20000}+(?=-----END)")
_KEY_LINES = re.compile(rb"\[redacted\]|\\u\w{4}|\\.|([\w+/=]{4,}+(?:\s{1,40}+[\w+/=]++)*+)")
_NEXT_KEY_LINE = re.compile(rb"(?:\\.|[^\\]){0,100}?([A-Za-z0-9+/=]{20,}+)")

_MANIFEST_DATA = re.compile(rb"(?m)^( {0,40})(?:data|stringData): *\r?\n((?:\1 [^\n\0]*+\n?)++)")
_MANIFEST_VALUE = re.compile(rb"""(?m)^ ++(?:[\w.-]++: ++)?+["']?+([^\s"'|>][^\r\n"']*+)""")
_CALLS = r"(?:[cC]onnect(?:ion)?|PDO|Fernet|jwt\.(?:sign|verify|encode|decode)|[hH]mac(?:\.new)?)\("
_TAKES_SECRET = rf"""(?:{_CALLS}|(?i:password[\w ,]*\)\s*values))([^;\n\x00]*)"""
_STRING = re.compile(rb"""(?<=[ ,(])b?["']([^\s"'\\/:]{8,200}+)["']""")
_VALUE_FIRST = r"""value["']?: *["']?([^\s"'\\\x00]+)["']?,?\s+["']?name["']?: *["']?([\w.-]+)"""


def _private_keys(text: bytes) -> Iterator[Span]:
    """Yields a private key line by line, so that quotes around each line in source code survive."""
    at = 0
    while header := _KEY_HEADERS.search(text, at):
        at = header.end()
        if body := _KEY_BODY.match(text, at):
            yield from (line.span(1) for line in _KEY_LINES.finditer(text, *body.span()) if line[1])
            at = body.end()
        else:
            while line := _NEXT_KEY_LINE.match(text, at):
                yield line.span(1)
                at = line.end()


def _kubernetes_secrets(text: bytes) -> Iterator[Span]:
    start = 0
    for document in text.split(b"\n---"):
        if re.search(rb"kind: Secret\b", document):
            for data in _MANIFEST_DATA.finditer(document):
                for value in _MANIFEST_VALUE.finditer(document, *data.span(2)):
                    yield start + value.start(1), start + value.end(1)
        start += len(document) + len(b"\n---")


def _values_before_names(text: bytes) -> Iterator[Span]:
    for pair in linear(_VALUE_FIRST).finditer(text):
        if assignments.is_secret(pair[1].decode(errors="replace"), secrecy(pair[2].decode())):
            yield pair.span(1)


def _positional(text: bytes) -> Iterator[Span]:
    """Yields the generated-looking string arguments of calls that take a secret."""
    for call in linear(_TAKES_SECRET).finditer(text):
        for string in _STRING.finditer(text, *call.span(1)):
            if looks_generated(string[1].decode(errors="replace")):
                yield string.span(1)


def _groups(pattern: str, text: bytes) -> Iterator[Span]:
    for match in linear(pattern).finditer(text):
        if not assignments.is_placeholder(match[match.lastindex].decode(errors="replace")):
            yield match.span(match.lastindex)


_FINDERS: list[tuple[str, _Finder]] = [
    (assignments.HINT, assignments.named_values),
    ("PRIVATE KEY|Private-Lines", _private_keys),
    ("kind: Secret", _kubernetes_secrets),
    (rf"{_CALLS}|(?i:password[\w ,]*\))", _positional),
    (r"- value:", _values_before_names),
    *((rule.hint, partial(_groups, rule.pattern)) for rule in RULES),
]
# Text that has none of these has no secret, whether or not it is escaped as JSON. No hint may run
# on over lines, or a search of many rows at once would not be linear.
HINTS = [*(hint for hint, _ in _FINDERS), _COLOUR_HINT]
_HAS_COLOUR = len(_FINDERS)


def hints_in(text: bytes) -> list[int]:
    """Returns the positions in `HINTS` of those that the text has."""
    return _hint_matcher()(text) or []


@cache
def _hint_matcher() -> Callable[[bytes], list[int] | None]:
    return matcher(HINTS)


def secrets_in(text: bytes, hints: list[int]) -> list[Span]:
    """Returns the secrets' byte ranges, sorted and not overlapping. `hints` is from `hints_in`."""
    merged: list[Span] = []
    for start, end in sorted(_search(text, hints, _MOST_LAYERS)):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        elif start < end:
            merged.append((start, end))
    return merged


def _search(text: bytes, hints: list[int], layers: int) -> list[Span]:
    plain = text
    if _HAS_COLOUR in hints:
        plain = _COLOUR.sub(b"", text)
        hints = hints_in(plain)
    if hints in ([], [_HAS_COLOUR]):
        return []
    spans = _found(plain, hints)
    if layers and b"\\" in plain and (inner := _unescaped(plain)) != plain:
        spans += _in_source(_search(inner, hints_in(inner), layers - 1), plain, _ESCAPE, 1)
    if _LISTED_FLAG.search(plain):  # a command in source code, as a list of arguments
        command = _LIST_COMMA.sub(b" ", plain)
        listed = _in_source(_found(command, hints_in(command)), plain, _LIST_COMMA, 1)
        spans += [span for span in listed if not _LIST_COMMA.search(plain, *span)]
    return _in_source(spans, text, _COLOUR, 0)


def _found(text: bytes, hints: list[int]) -> list[Span]:
    return [span for hint in hints if hint != _HAS_COLOUR for span in _FINDERS[hint][1](text)]


def _unescaped(text: bytes) -> bytes:
    parts = _ESCAPE_OR_QUOTE.split(text)
    parts[1::2] = map(_UNESCAPED.__getitem__, parts[1::2])
    return b"".join(parts)


def _in_source(spans: list[Span], source: bytes, code: re.Pattern[bytes], width: int) -> list[Span]:
    """Maps spans back from a copy of `source` in which each `code` became `width` bytes."""
    if not spans:
        return spans
    places, shifts = [0], [0]
    for match in code.finditer(source):
        shifts.append(shifts[-1] + len(match[0]) - width)
        places.append(match.end() - shifts[-1])

    def moved(place: int) -> int:
        return place + shifts[bisect_right(places, place) - 1]

    # A colour code just after a secret stays, or the colour would never end.
    return [(moved(start), moved(end) if width else moved(end - 1) + 1) for start, end in spans]
