"""Names the cause of a provider's error by an HTTP status, which is kept when text is not."""

import re

UNPAID, CONTEXT_FULL, RATE_LIMITED = 402, 413, 429
_REFUSED, _UNAUTHORISED = 400, 401

# Providers send these with a 400, with a 429 or with no status. The first that matches counts.
_CAUSES = {
    _REFUSED: r"thrashing | error\ during\ compaction",  # compaction no longer helps
    CONTEXT_FULL: r"""(prompt|input|conversation)\ (is\ )?too\ long
        | context[\ _](window|length|limit)[\w\ ]{0,30}(exceeded|reached|full)
        | (exceed\w*|maximum|out\ of\ room\ in|reached)[\w\ '\u2019]{0,40}
            context\ (window|length|limit|size)
        | input\ token\ count.{0,30}exceeds""",
    UNPAID: r"""insufficient[_\ ](quota|credit|funds|balance) | credit\ balance
        | out\ of\ credits | credits\ are\ depleted""",
}
_PATTERNS = {status: re.compile(words, re.I | re.X) for status, words in _CAUSES.items()}
_RATE_LIMIT = re.compile(r"(?i)(rate|usage) limit|limit reached|hit your .{0,40}limit|quota")
ACCOUNT_ERROR = r"(?i)auth|log ?in|api key|billing|credit|payment"
_READ_CHARACTERS = 2000


def status_of_error(error: object, reported: int | None) -> int | None:
    """The error's words count first if they name a cause that no wait or retry can mend."""
    said = " ".join(error[:_READ_CHARACTERS].split()) if isinstance(error, str) else ""
    dead_end = next((status for status, words in _PATTERNS.items() if words.search(said)), None)
    is_of_account = re.search(ACCOUNT_ERROR, said)
    guessed = RATE_LIMITED if _RATE_LIMIT.search(said) else _UNAUTHORISED if is_of_account else None
    return dead_end or reported or guessed
