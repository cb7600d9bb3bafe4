"""Masks the values that differ between otherwise identical calls: times, names and counters."""

import re

from fleetward_core.events import digest

# Masking is the slow part of ingest, so only the two ends of a long text are masked.
END_CHARACTERS = 2000

_VOLATILE = re.compile(
    r"""
    \b(?=\d|[a-f][0-9a-f]{7}-|tmp|[pP][iIG])(?:             # a quick test, for speed alone
      \d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.,+Z-]*           # a date and time
    | \d\d?:\d\d:\d\d(?:[.,]\d+)?                       # a time of day
    | \d+(?:\.\d+)?\ ?(?:ms|s|secs?|seconds)\b          # a duration
    | [0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b     # a UUID
    | 0x[0-9a-f]{6,}\b                                  # an address
    | (?<=/)tmp[\w.-]{6,}                               # a name from mktemp
    | (?:pid|PID|PGID)[ =:]+\d+
    )""",
    re.VERBOSE,
)
# Each of those leaves one of these signs once its digits are zeros. A pattern that begins with a
# literal is searched many times faster, so only the lines with a sign get the pattern above.
_SIGNS = re.compile(rb"0(?::00| ?m?s|x|(?<=[ =:]0)(?:(?<=[dD].0)|(?<=[dD][ =:].0)|(?<=[=:] {2}0)))")
_UUID_SIGN, _TMP_SIGN = re.compile(rb"-[0a-f]{4}-"), re.compile(rb"/tmp")
# None of them holds a backslash or a quote, so these end a line too: JSON is all on one.
_ZEROED = bytes.maketrans(b'123456789\\"', b"000000000\n\n")
_DIGITS_ONLY = bytes(byte if byte in b"0123456789" else ord(" ") for byte in range(256))
_NUMBER = re.compile(r"([0-9][0-9]*)")  # faster than `[0-9]+`
# Faster still, where the numbers themselves are not needed.
_ZEROED_DIGITS, _ZEROS = bytes.maketrans(b"123456789", b"0" * 9), re.compile(rb"00*")


def call_shape(call: str) -> str:
    zeroed = _masked(call).encode(errors="replace").translate(_ZEROED_DIGITS)
    return _ZEROS.sub(b"#", zeroed).decode()


def result_shape(result: str, call: str) -> str:
    """Masks the numbers that a result repeats from its call. Other numbers are new information."""
    shape = _masked(result)
    numbers = call[:END_CHARACTERS].encode("ascii", "replace").translate(_DIGITS_ONLY)
    counters = dict.fromkeys(numbers.decode().split(), "#")
    if not any(map(shape.__contains__, counters)):
        return shape
    parts = _NUMBER.split(shape)
    return "".join(map(counters.get, parts, parts))


def ends_of(text: str) -> str:
    """The part of a result that is searched for failures and sketched."""
    if len(text) > 2 * END_CHARACTERS:
        return f"{text[:END_CHARACTERS]}\n{text[-END_CHARACTERS:]}"
    return text


def _masked(text: str) -> str:
    if len(text) > 2 * END_CHARACTERS:
        middle = text[END_CHARACTERS:-END_CHARACTERS]
        text = f"{text[:END_CHARACTERS]} {digest(middle):x} {text[-END_CHARACTERS:]}"
    zeroed = text.encode("ascii", "replace").translate(_ZEROED)  # a byte for each character
    signs = list(_SIGNS.finditer(zeroed)) if b"0" in zeroed else []
    signs += _UUID_SIGN.finditer(zeroed) if zeroed.count(b"-") >= 4 else ()
    signs += _TMP_SIGN.finditer(zeroed) if b"/tmp" in zeroed else ()
    if not signs:
        return text
    parts: list[str] = []
    done = 0
    for sign in sorted(map(re.Match.start, signs)):
        if sign >= done:
            start = zeroed.rfind(b"\n", 0, sign) + 1
            end = zeroed.find(b"\n", sign) % (len(text) + 1)
            parts += text[done:start], _VOLATILE.sub("~", text[start:end])
            done = end
    return "".join([*parts, text[done:]])
