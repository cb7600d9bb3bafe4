"""Detects whether a turn's last message asks a person something, beyond a polite closing.

It reads English only, and answers no when in doubt, since a false positive wakes somebody.
"""

import re

_CODE = re.compile(r"```.*?(?:```|$)", re.DOTALL)
_CHOICE = re.compile(r"\s*(?:[-*•]|\(?\w[.)])\s")
SENTENCE_END = re.compile(r"(?<=[.?!])\s+")
_REQUEST = re.compile(
    r"""\bI(?:\ am|'m)\ (?:blocked|stuck)\b
      | \b(?:cannot|can't|unable\ to)\ (?:proceed|continue|go\ on)\b
      | \bI(?:'ll|\ will)?\ need\ (?:you\ to|your\ (?:help|input|approval|decision|permission))\b
      | ^please\ (?:provide|confirm|clarify|specify|choose|advise|tell\ me)\b
      | \blet\ me\ know\ (?:which|how\ (?:you(?:'d|\ would)?\ (?:like|want)\ (?:me\ )?)?to\ proceed)
    """,
    re.VERBOSE | re.IGNORECASE,
)
_COURTESY = re.compile(
    r"""\b(?:anything|something|what)\ else\b | \b(?:any|other|more|further)\ questions\b
      | \bwhat(?:'s|\ is)?\ next\b | \b(?:do|work\ on|tackle)\ (?:next|today)\b
      | \b(?:can|may)\ I\ (?:help|assist|do\ for)\b | ^if\ | \blike\ to\ work\ on\b
    """,
    re.VERBOSE | re.IGNORECASE,
)
_NEEDS_AN_ANSWER = re.compile(
    r"""(?:^|[,:;—]\s*)(?:which|what|where|who|when|how)\b
      | (?:^|[,:;—]\s*)(?:should|shall|may|can)\ (?:I|we)\b(?!.*\b(?:also|too|as\ well)\b)
      | \b(?:can|could)\ you\b | \bdo\ you\ (?:have|know|mean|prefer|approve)\b
      | \b(?:proceed|go\ ahead|continue)\b | \bwould\ you\ (?:prefer|rather)\b
    """,
    re.VERBOSE | re.IGNORECASE,
)
_TAIL_CHARACTERS = 1500
_LAST_SENTENCES = 2


def closing_lines(last_words: object) -> list[str]:
    """The last lines of an answer's prose, without its code and emphasis."""
    if not isinstance(last_words, str):
        return []
    prose = _CODE.sub("", last_words)[-_TAIL_CHARACTERS:].replace("\u2019", "'").replace("**", "")
    return [line.strip() for line in prose.splitlines() if line.strip()]


def question_in(last_words: object) -> str | None:
    lines = closing_lines(last_words)
    while len(lines) > 1 and _CHOICE.match(lines[-1]) and not lines[-1].endswith("?"):
        lines.pop()  # the choices that follow a question
    if not lines:
        return None
    last_line = lines[-1][choice.end() :] if (choice := _CHOICE.match(lines[-1])) else lines[-1]
    for sentence in reversed(SENTENCE_END.split(last_line)[-_LAST_SENTENCES:]):
        asks = sentence.endswith("?") and _NEEDS_AN_ANSWER.search(sentence)
        if (asks or _REQUEST.search(sentence)) and not _COURTESY.search(sentence):
            return sentence
    return None
