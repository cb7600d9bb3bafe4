"""Patterns for secrets with a known format, or a known place in a URL, a command or SQL."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

import re2

Span = tuple[int, int]

_OPTIONS = re2.Options()
_OPTIONS.encoding = re2.Options.Encoding.LATIN1  # bytes, which is faster than UTF-8


@cache
def linear(pattern: str) -> Any:
    """Compiles for RE2, whose search takes linear time, where that of `re` can be quadratic."""
    return re2.compile(pattern.encode(), _OPTIONS)


def matcher(patterns: Iterable[str]) -> Callable[[bytes], list[int] | None]:
    """Returns a function that searches for all the patterns at once, and gives their positions."""
    together = re2.Set.SearchSet(_OPTIONS)
    for pattern in patterns:
        together.Add(pattern.encode())
    together.Compile()
    return cast(Callable[[bytes], list[int] | None], together.Match)


@dataclass(frozen=True)
class RedactionRule:
    """Each group of `pattern` is a secret. It is tried only on text that matches `hint`.

    The hint must also match that text once it is escaped as JSON, or split into a list of
    arguments. No pattern may match a NUL, which stands for the end of an enclosing string.
    """

    hint: str
    pattern: str


_TOKEN = "|".join(
    (
        r"(?:sk-|[sr]k_(?:live|test|prod)_|github_pat_|gl(?:pat|rt|dt|ptt|cbt|oas|soat)-|xox[a-z]-"
        r"|xapp-\d|AIza|GOCSPX-|pypi-Ag|whsec_|dckr_pat_|lin_api_|sq0[a-z]{3}-|pplx-|tvly-|nvapi-"
        r"|lsv2_[a-z]{2}_|sntry[su]_|gl(?:sa|c)_|sb_secret_|tskey-|xkeysib-|PMAK-|NRAK-|figd_"
        r"|pscale_[a-z]+_|hv[sbr]\.|dp\.(?:pt|st|sa)\.|pcsk_|AGE-SECRET-KEY-|ops_eyJ|ATATT3)"
        r"[\w-]{20,}",
        r"(?:gh[pousr]_|hf_|npm_|gsk_|xai-|r8_|do[por]_v1_|shp(?:at|ca|pa|ss)_|sbp_|ntn_|secret_"
        r"|rubygems_|nfp_|pul-|cfat_)[A-Za-z0-9]{30,}",
        r"ya29\.[\w.-]{20,}|1//0[\w-]{30,}|SG\.[\w-]{16,}\.[\w-]{16,}|(?:dapi|key-|SK)[0-9a-f]{32,}",
        r"A[KS]IA[A-Z0-9]{16}|eyJ[\w-]+\.eyJ[\w-]+\.[\w-]*|\d{8,10}:AA[\w-]{30,}",
        r"[A-Za-z0-9]{14}\.atlasv1\.[\w-]{30,}|[\w~.]{3}\dQ~[\w~.-]{30,}",
        r"[MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27,}|[0-9a-f]{32}-us\d+",
        r"\$(?:2[aby]|argon2id?|apr1|[56y])\$[\w./$=,+]{20,}|LS0tLS1CRUdJTiB(?:SU0Eg|QUklW)[\w+/=]+",
    )
)
# Shorter than the full patterns, since every stored byte is searched for it.
_TOKEN_HINT = (
    r"sk-[\w-]{8}|k_(?:live|test|prod)_|_pat_|gl(?:pat|rt|dt|ptt|cbt|oas|soat)-|xox[a-z]-|xapp-|AIza"
    r"|GOCSPX|pypi-Ag|whsec_|lin_api_|sq0|pplx-|tvly-|nvapi-|lsv2_|sntry|gl(?:sa|c)_|tskey-|secret_"
    r"|xkeysib|[PN][MR]AK-|figd_|pscale_|hv[sbr]\.|dp\.[ps][ta]\.|pcsk_|AGE-SECRET|_eyJ|ATATT3"
    r"|gh[pousr]_|hf_|npm_|gsk_|xai-|r8_|do[por]_v1_|shp[acps][tas]_|sbp_|ntn_|rubygems_|nfp_|pul-"
    r"|cfat_|ya29\.|1//0|SG\.|(?:dapi|key-|SK)[0-9a-f]{8}|A[KS]IA|\.eyJ|\d:AA|\.atlasv1|\dQ~"
    r"|\.[\w-]{6}\.[\w-]{27}|-us\d|\$(?:2[aby]|argon2id?|apr1|[56y])\$|LS0tLS1CRUdJTiB"
)
_WORD = r"""[^\s"'`\\\x00]"""
_ARGUMENT = (
    rf"""(?:"([^"\\\n\x00,][^"\\\n\x00]*)"|'([^'"\n\x00]+)'|([^\s"'`\\\x00<>|&;-]{_WORD}*))"""
)
_OTHER_ARGUMENTS = r"(?: (?:[^\n\x00|;&]|\\\n)*?)??"
_SQL_STRING = r"""(?:N?'((?:[^'"\n\x00]|'')+)'|"([^"\\\n\x00,}\]]+)")"""
_USER = r"""[^\s/:?#"'\\\x00]*"""


def _option(programs: str, option: str, value: str = _ARGUMENT) -> RedactionRule:
    hint = rf"(?:{programs})[ \\\"']"
    return RedactionRule(hint, rf"\b(?:{programs}){_OTHER_ARGUMENTS} (?:{option}){value}")


RULES = (
    RedactionRule(_TOKEN_HINT, rf"(?:^|[^A-Za-z0-9\\]|%3[Dd]|%20|/bot)({_TOKEN})"),
    RedactionRule(r"(?i:bearer)[ %]", r"(?i:bearer)(?: +|%20)([\w.~+/=-]{16,})"),
    # A password may hold `/` and `@`, but `host:8080/a/@b` has none.
    RedactionRule(
        r"""/[^\s/:"]*:[^\s"]*@""",
        rf"""://{_USER}:((?:\d*[^\d\s/"'\\\x00][^\s@"'\\\x00]*|\d+)"""
        r"""(?:@[^\s@/"'\\\x00,]*)*)@[\w\[$%{]""",
    ),
    RedactionRule(r"/[\w.~%+=-]{12,}(?::[\w-]*)?@", r"://([\w.~%+=-]{16,})(?::|:x-oauth-basic)?@"),
    RedactionRule(r"@(?:tcp|unix)\(", rf"\w:({_WORD}+?)@(?:tcp|unix)\("),
    RedactionRule(
        r"oracle:|sqlplus", rf"(?:oracle:\w+:|sqlplus (?:-\w+ )*)\w+/({_WORD}+?)(?:@|\s|$)"
    ),
    RedactionRule(
        r"hooks\.|[wW]ebhook|chat\.googleapis|hooks\\*/",
        r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/(?:v\d+/)?"
        r"webhooks|webhook\.office\.com/webhookb2|office(?:365)?\.com/webhook|hooks\.zapier\.com/hooks"
        r"|/bot/v2/hook)/([\w/@.-]{8,})",
    ),
    RedactionRule(r"/hooks\\*/", r"https?://[\w.:-]+/hooks/([A-Za-z0-9]{17,}(?:/[A-Za-z0-9]+)?)"),
    _option(
        "curl",
        r"(?:-[a-zA-Z]*[uU] ?|--(?:proxy-)?user[ =])",
        rf"""(?:"[^\s:"\x00]*:([^"\\\n\x00]+)"|'[^\s:'\x00]*:([^'"\n\x00]+)'|[^\s:"'\x00]*:({_WORD}+)|["']?([^\s:"'\\\x00]{{12,}}):)""",
    ),
    _option("curl", "-b |--cookie "),
    _option("https?|xh", "-a |--auth[ =]", rf"""["']?[^\s:"'\x00]*:({_WORD}+)"""),
    _option(r"mysql[a-z]*|mariadb(?:-[a-z]+)?|7za?", "-p"),
    _option(r"sshpass", "-p ?", _ARGUMENT),
    _option(r"(?:docker|podman|az|oc|cf|registry|buildah)[ \"',\\]+login|mongo[a-z]*", "-p ?"),
    _option("redis-cli|valkey-cli", "-a |(?i:auth) "),
    _option("twine", "-p ?"),
    RedactionRule("--from-literal", rf"--from-literal[= ][\"']?[\w.-]+={_ARGUMENT}"),
    _option("gh secret set", "-b |--body[ =]"),
    RedactionRule("requirepass|masterauth", rf"\b(?:requirepass|masterauth) +{_ARGUMENT}"),
    _option(r"sqlcmd|bcp|zip|unzip|mosquitto_[ps]ub|ipmitool", "-P ?"),
    _option(r"ldap(?:search|add|modify|delete|whoami)", "-w ?"),
    _option("ssh-keygen", "-[NP] "),
    _option("openssl", r"-k |-K |-pass(?:in|out|word)? pass:"),
    _option("smbclient|rpcclient", r"-U ?", rf"""["']?[^\s%\x00]+%({_WORD}+)"""),
    _option("lftp", r"-u ", rf"""["']?[^\s,\x00]+,({_WORD}+)"""),
    _option("htpasswd", r"-[a-zA-Z]*b[a-zA-Z]* (?:-\w+ )*[^\s\x00]+ [^\s\x00]+ "),
    _option("vault login|rabbitmqctl (?:add_user|change_password) \\S+", ""),
    RedactionRule(
        r"-stdin|sudo -S|--with-token",
        rf"(?:echo|printf) (?:-n )?{_ARGUMENT} *\| *"
        r"(?:sudo -S|[^\n\x00|]*?(?:-stdin|--with-token))",
    ),
    RedactionRule("chpasswd", rf"""\w:({_WORD}+)["']? *\| *(?:sudo )?chpasswd"""),
    RedactionRule("ConvertTo-Secure", rf"ConvertTo-SecureString (?:-String )?{_ARGUMENT}"),
    RedactionRule(
        r"(?i:identified |password(?: for |[ (]N?\\*[\"']))",
        r"(?i:identified (?:with \w+ )?(?:by|as)(?: password)?|(?:with|encrypted|login|superuser"
        r"|createdb|(?:user|role) [^\s\x00]+) password|set password for [^\s\x00]+ =) "
        rf"{_SQL_STRING}|\bPASSWORD[ (]'([^'\"\n\x00]+)'|IDENTIFIED BY ([\w#$]*[a-z0-9][\w#$]*)",
    ),
    RedactionRule(
        r"(?i:auth|credentials?|login)(?: ?= ?)?\(",
        rf"""(?i:auth|credentials?|\.login)(?: ?= ?)?\( *"""
        rf"""(?:["'][^"'\n\x00]*["']|[\w.]+), *{_SQL_STRING}""",
    ),
    RedactionRule(
        r":(?:5432|\*):", rf"(?m)^[\w.*-]+:(?:5432|\*):[\w*-]+:[\w*-]+:({_WORD}+)$"
    ),  # .pgpass
)
