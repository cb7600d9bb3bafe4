"""What a secret looks like. The store runs these patterns in RE2, so they keep to its syntax."""

import re

from fleetward_core.vocabulary import BINDING_ATTRIBUTE

REDACTED = "[redacted]"

_NAME = (
    r"(?i:pass(?:word|wd|phrase)|_pwd|secret|token|credentials?|authorization|cookie"
    rf"|(?:api|access|account|auth|private|secret)[_.-]?key|{re.escape(BINDING_ATTRIBUTE)})"
)
_VENDOR_KEY = (
    r"(?:sk-|[sr]k_live_|[sr]k_test_|github_pat_|glpat-|xox[a-z]-|AIza|ya29\.|pypi-AgE)[\w-]{20,}"
    r"|(?:gh[pousr]|hf|npm|gsk)_[A-Za-z0-9]{30,}|A[KS]IA[A-Z0-9]{16}"
    r"|eyJ[\w-]+\.eyJ[\w-]+\.[\w-]*"
)
_PRIVATE_KEY = r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----"
_ASSIGNED = r" *(?::=|=>|[:=]) *"
# Text is often JSON itself, so a match never ends inside an escape or takes a closing quote.
_WORD = r"""[^\s"'\\=][^\s"'\\]*"""
# In each, the first group stays and the rest of the match goes.
RULES = (
    rf"""({_PRIVATE_KEY})(?:[^"']*?-----END [A-Z ]*-----|[^"']*[^"'\\])""",
    rf"(^|[^A-Za-z0-9]|\\[nrt]|%3[Dd])(?:{_VENDOR_KEY})",
    r"((?i:bearer) +)[\w.~+/=-]{16,}",
    rf"""({_NAME}["']?{_ASSIGNED}")(?:[^"\\\n,}}\]]|\\.)(?:[^"\\\n]|\\.)*""",
    rf"""({_NAME}(?:\\*["'])?{_ASSIGNED}\\+")(?:[^"\\\n]|\\+[^"\\\n])+""",
    rf"""({_NAME}(?:\\*["'])?{_ASSIGNED}')[^'"\\\n]+""",
    r"""((?i:cookie): *)[^"'\\\n]+""",
    rf"({_NAME}{_ASSIGNED}(?i:(?:basic|bearer|token) +)?){_WORD}",
    rf"""(--[\w-]*{_NAME} +(?:\\*["'])?)[^\s"'\\-][^\s"'\\]*""",
)
URL_PASSWORD = r"""(://[^\s/:"']*:)[^\s/"']+@"""
SUSPECT = (
    rf"""{_NAME}[\\"' ]*[:=]|--[\w-]*{_NAME}|{_VENDOR_KEY}|{_PRIVATE_KEY}"""
    r"|(?i:bearer) |://[^ /]*@"
)
SECRET_KEY = re.compile(rf"{_NAME}\Z")


def redacted(text: str) -> str:
    """For a few lines at most, since `re` can take time that grows with the square of the text."""
    if not re.search(SUSPECT, text, re.ASCII):
        return text
    for rule in RULES:
        text = re.sub(rule, rf"\1{REDACTED}", text, flags=re.ASCII)
    return re.sub(URL_PASSWORD, rf"\1{REDACTED}@", text, flags=re.ASCII)
