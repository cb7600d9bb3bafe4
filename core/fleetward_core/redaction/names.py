"""Tells from the name of a variable, key, header or flag whether its value is a secret."""

import re
from enum import IntEnum
from functools import lru_cache

from fleetward_core.vocabulary import BINDING_ATTRIBUTE

# Matches part of every name that `secrecy` accepts. It filters all text, so it must not match a
# common word such as "tokens".
KEYWORD = (
    r"(?:(?i:pass(?:words?|wd|phrase|code)?|pwd?|pswd?|secrets?|token|keys?|cred(?:s|entials?)?"
    r"|auth(?:orization)?|cookie|psk|salt|pepper|sig(?:nature)?|sess(?:ion_?id|id))|_PAT|_PIN"
    rf"|{re.escape(BINDING_ATTRIBUTE)})"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_KEY_KINDS = (
    "api|access|account|auth|private|priv|secret|encryption|encrypt|decryption|enc|signing|sign"
    "|master|license|licence|app|application|client|consumer|shared|preshared|session|service"
    "|admin|deploy|hmac|aes|jwt|crypto|cipher|fernet|subscription|storage|webhook|ssh|tls|role"
)
# These three are matched against a name's words, in lower case and joined by spaces.
_CERTAIN = re.compile(
    r"(?:pass(?:words?|wd|phrase|code)|secret|token|\bcredentials?|\bcreds|authorization|cookie"
    rf"|\b(?:{_KEY_KINDS}) ?keys?|(?:api|secret|access|private)key|pwd"
    r"|\bpswd?|\bpsk|(?:bind|root)pw| pw| pass"
    r"|\b(?:db|ssh|pg|smtp|ftp|user|admin|root|require|store|key|mysql)pass"
    r"|\b(?:basic|cli|proxy|http|master) ?auth|sessid|\bjsessionid)\b"
)
_POSSIBLE = re.compile(
    r"(?:keys?|pass|\bpw|\bauth|secrets|\bcred|\bsalt|pepper|\bsig|signature| pat| pin"
    r"|^sessionid)\b"
)
_ORDINARY = re.compile(
    r"\b(?:first|last|next|prev|eos|bos|pad|unk|sep|cls|mask|stop|start|end|per|max|min|num|page"
    r"|cancel|cancellation|continuation|unexpected|current) token"
    r"|\b(?:public|pub|publishable|primary|foreign|sort|partition|cache|idempotency|object|row"
    r"|host|gpg|project|issue|group|lookup|dedup|hot|s|map|unique|index) ?key"
    r"|\b(?:first|second|third|last|next|single|one|two|multi|forward|backward|render|to|tests?"
    r"|all|low|high|band|proxy|fastcgi|uwsgi|by|must|should) ?pass\b|compass"
    r"|^(?:has|is|use|no|ask|show|hide|require|requires|allow|enable|skip|need|needs) "
    r"|\b(?:allow credentials|old ?pwd$|nopasswd)"
)
# After the keyword, these words mean that the value only describes the secret, as in `token_file`.
_DESCRIBES = re.compile(
    r"\b(?:file|filename|path|dir|url|uri|endpoint|name|names|id|ids|arn|ref|type|kind|count|limit"
    r"|len|length|size|ttl|timeout|expiry|expires|expiration|lifetime|age|days|seconds|minutes|ms"
    r"|usage|budget|header|field|label|prompt|policy|required|enabled|disabled|method|mode|env|var"
    r"|version|format|pattern|regex|re|prefix|algorithm|provider|backend|helper|command|cmd|stdin"
    r"|error|message|domain|host|port|user|username|source|class|index|hashers?|validators?|at"
    r"|status|rate|scope|issuer|audience|region|manager|authentication|encryption|fingerprint"
    r"|py|js|ts|go|rs|rb|java|txt|md|html|json|ya?ml|pem)\b"
)
_QUALIFIES = re.compile(
    r"(?: (?:key|base|value|data|string|str|plain|raw|hash|hex|b|prod|production|dev|development"
    r"|stage|staging|test|qa|live|local|old|new|primary|secondary|backup|admin|confirmation|v))*"
)


class Secrecy(IntEnum):
    NONE = 0
    POSSIBLE = 1  # `key`, `auth`: the value is a secret only if it looks generated
    CERTAIN = 2


def secrecy(name: str) -> Secrecy:
    return _secrecy(name[-80:])


@lru_cache(maxsize=4096)
def _secrecy(name: str) -> Secrecy:
    if name.endswith(BINDING_ATTRIBUTE) or name == "_auth":  # the latter is npm's
        return Secrecy.CERTAIN
    if name.lower().endswith("1password") and not name[:-9].strip("-"):  # the product
        return Secrecy.NONE
    words = " ".join(_WORD.findall(name)).lower()
    words = _ORDINARY.sub("", words) if not _ORDINARY.match(words) else ""
    for pattern, level in ((_CERTAIN, Secrecy.CERTAIN), (_POSSIBLE, Secrecy.POSSIBLE)):
        if not (found := list(pattern.finditer(words))):
            continue
        rest = words[found[-1].end() :]
        if _DESCRIBES.search(rest):
            return Secrecy.NONE
        return level if name.isupper() or _QUALIFIES.fullmatch(rest) else Secrecy.POSSIBLE
    return Secrecy.NONE


def looks_generated(value: str) -> bool:
    """Whether letters and digits alternate as they do in a key, and not as in `sha256` or `v2`."""
    if len(value) < 8 or not re.fullmatch(r"[^\s(){}<>\[\]]+", value):
        return False
    changes = len(re.findall(r"[A-Za-z][0-9]|[0-9][A-Za-z]", value[:200]))
    return changes >= 3 or re.search(r"[A-Za-z0-9+/]{24}", value) is not None
