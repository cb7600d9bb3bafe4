"""Finds the lines of a result that report a failure, and gives the failure a signature.

Only the forms in which shells, compilers, runtimes and test runners report count, and only at
their place in a line. Prose and source code that mention errors do not.
"""

import re
from typing import NamedTuple

from fleetward_core.events import Purpose, digest

_LINE_CHARACTERS = 600
_BRIEF_CHARACTERS = 200
_MOST_LINES = 40
_LAST_LINES = 6

# The groups are in order of how well they name the error. Each pattern begins with a literal,
# which makes the search several times faster.
_AT_LINE_START = re.compile(
    r"""\n(?:
      (?P<cause>(?:E\ +)?(?:[\w.]*[a-z](?:Error|Exception)(?::\ |$)) | E\ +assert\b
        | (?:[Ee]rror(?:\[\w+\])?|ERROR|fatal|FATAL|panic):\ | thread\ '.*panicked\ at)
    | (?P<case>(?:FAIL|FAILED|ERROR):?[\ \t]+[\w./] | \ *---\ FAIL:\ | \ *(?:FAIL|\(fail\))\ +\w
        | not\ ok\ \d | test\ \S+\ \.\.\.\ FAILED)
    | (?P<verdict>FAILED\ \( | (?:=+\ |\ *Tests:?\ +)?\d+\ (?:failed|failing)\b
        | test\ result:\ FAILED | Found\ [1-9]\d*\ errors?
        | npm\ (?:ERR!|error) | make(?:\[\d+\])?:\ \*\*\*
        | (?:\[\w+\]\ )?BUILD\ FAIL | Traceback\ \(most\ recent)
    )""",
    re.VERBOSE | re.MULTILINE,
)
_AFTER_A_PLACE = re.compile(
    r""":\ (?: (?:fatal\ )?error(?:\ [A-Z]+\d+)?:\  | syntax\ error\  | command\ not\ found
    | (?:No\ such\ file\ or\ directory|Permission\ denied)$)""",
    re.VERBOSE | re.MULTILINE,
)
_PASSED = re.compile(r"^(?:OK|PASS|ok\s)|\b(?:[1-9]\d* pass(?:ed|ing)?|0 fail(?:ed|ures)?)\b", re.M)
_REFUSAL = re.compile(r"\s*(?:<\w*error>|(?:error|failed)\b[^\n]{0,80}:)", re.IGNORECASE)
_EXIT_STATUS = re.compile(r"\W*(?:(?:exit|return) ?(?:code|status)\b.{0,20}|\w+>)", re.IGNORECASE)
_LAST_FRAME = re.compile(r'File "[^\n]*\n[^\n]*')
# A tally that changes is progress, or at least news. Other numbers are lines, times and values.
_TALLY = re.compile(r"\b\d+ (?:failed|failing|passed|passing|errors?)\b|(?:failures|errors)=\d+")
_VARIABLE = re.compile(r"/tmp[\w.-]{6,}|\d[\da-fx.]*")
_NO_MATCH = re.compile(
    r"\s*(?:\Z|\[\]|\(?(?:no|found 0|0) [\w ]{0,20}(?:match|file|result|output))", re.I
)
_WRAPPING = re.compile(r"<returncode>\d+|</?\w+>|\A(?:Exit code \d+|Output: \(empty\))")
_ABSENT = re.compile(
    r"not found|no such file|no module named|(?:cannot|could not|unable to) (?:find|locate)"
    r"|does not exist"
)  # of text in lower case, since IGNORECASE makes a search several times slower
_RANKS = {"cause": 0, "case": 1, "verdict": 2}
_RUN, _EDIT, _SEARCH = Purpose.RUN, Purpose.EDIT, Purpose.SEARCH
_QUOTE_ANYTHING = (Purpose.READ, Purpose.SEARCH)


class Failure(NamedTuple):
    signature: int | None  # equal for the same failure; None if the result says nothing
    line: str | None  # the line that names the error best


def failure_in(result: str, purpose: Purpose, flagged: bool) -> Failure | None:
    """Returns the failure, if the source `flagged` one or if the result of a program shows one."""
    if not flagged and purpose != _RUN:
        # What an agent reads or finds may be about errors, even from its first word.
        flagged = purpose not in _QUOTE_ANYTHING and bool(_REFUSAL.match(result))
        if not flagged:
            return None
    text = "\n" + result.replace("\r", "")
    if not (ranked := _reports(text)):
        return _unrecognised(text) if flagged else None
    if not flagged and not _ends_badly(text, ranked):
        return None
    # Options and pipes change the rest of the output, but seldom these lines.
    lines = [line for rank, line in ranked if rank < _RANKS["verdict"]]
    if not lines:
        return Failure(digest(_VARIABLE.sub("#", text), _TALLY.findall(text)), ranked[-1][1])
    frame = _LAST_FRAME.match(text, max(text.rfind('File "'), 0))
    masked = _VARIABLE.sub("#", "\n".join([*lines, frame[0] if frame else ""]))
    best = min(reversed(ranked), key=lambda pair: pair[0])[1]
    return Failure(digest(masked, _TALLY.findall(text[-_LINE_CHARACTERS:])), best)


def reports_absence(result: str, purpose: Purpose, failure: Failure | None) -> bool:
    """Whether a search found nothing, or what the call named does not exist."""
    if purpose == _EDIT:
        return False
    if failure and failure.line:
        return bool(_ABSENT.search(failure.line.lower()))
    if len(result) > _BRIEF_CHARACTERS:
        return False
    if purpose == _SEARCH:
        return bool(_NO_MATCH.match(_WRAPPING.sub("", result)))
    return bool(_ABSENT.search(result.lower()))


def _reports(text: str) -> list[tuple[int, str]]:
    """The rank and text of each line that reports a failure, in their order."""
    ranks = {
        found.start() + 1: _RANKS[found.lastgroup or ""] for found in _AT_LINE_START.finditer(text)
    }
    for found in _AFTER_A_PLACE.finditer(text):
        ranks[text.rfind("\n", 0, found.start()) + 1] = _RANKS["cause"]
    return [
        (ranks[start], text[start : start + _LINE_CHARACTERS].partition("\n")[0].strip())
        for start in sorted(ranks)[-_MOST_LINES:]
    ]


def _ends_badly(text: str, ranked: list[tuple[int, str]]) -> bool:
    """A program that succeeds may log errors on its way, as the tests of error handling do."""
    ending = "\n".join(text.rstrip().rsplit("\n", _LAST_LINES)[-_LAST_LINES:])
    if any(rank != _RANKS["cause"] and line in ending for rank, line in ranked):
        return True
    if _PASSED.search(ending):
        return False
    return any(rank == _RANKS["case"] or line in ending for rank, line in ranked)


def _unrecognised(text: str) -> Failure:
    lines = [line for line in text.split("\n") if line.strip() and not _EXIT_STATUS.fullmatch(line)]
    if not lines:
        return Failure(None, None)
    telling = (line for line in lines if "error" in line.lower() or "fail" in line.lower())
    signature = digest(_VARIABLE.sub("#", text), _TALLY.findall(text[-_LINE_CHARACTERS:]))
    return Failure(signature, next(telling, lines[0]).strip())
