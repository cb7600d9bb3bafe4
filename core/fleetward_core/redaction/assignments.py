"""Finds secrets by the name before them, as in `password = "x"`, in many syntaxes.

These patterns run in `re`, anchored at the end of a name. Each either fails within a bounded
distance or matches text that is not searched again, so the time stays linear.
"""

from collections.abc import Generator, Iterator

from fleetward_core.compat import re
from fleetward_core.redaction.names import KEYWORD, Secrecy, looks_generated, secrecy
from fleetward_core.redaction.rules import Span, linear, matcher

HINT = rf"{KEYWORD}(?:[^a-z]|$)"
_NAMES = linear(rf"[\w.-]*{KEYWORD}(?:[A-Z0-9_.-][\w.-]*|\b)")
_WINDOW = 240


def _compiled(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode())


_OPENS = r"""(?=(?:[bru@LN]|\$)?["'`])"""
_WRAPPER = r"(?:(?:\[\]byte|(?:new )?[\w:.]*(?:Secret\w*|String(?:::from)?|Some|from))\()?"
_ASSIGNS = _compiled(
    r"""["'`]?\]?\**[ \t]*(?::=|=>|(?:\?\??|\|\|)=|%3[Dd]|<-|:(?!:)|=(?![=~]))(?:\*\* )?[ \t]*"""
)
# Pairs of patterns: the text before the name, and the text between the name and its value.
_SYNTAXES = [
    (before, _compiled(after))
    for before, after in (
        # password: str = "x", char password[] = "x", password = SecretStr("x")
        ("", rf"(?:\??: ?[\w&'\[\]|.<>? ]+?| string|\[\d*\])? *= *\(?\s*{_WRAPPER}{_OPENS}"),
        # Kubernetes, ECS, CloudFormation, .NET
        (
            r"""(?i:name|key)["']? *[:=] *["']?[\w/:-]*""",
            r"""["']?,?\s+(?:type\W+\w+\W+)?["']?(?i:(?:parameter)?value)["']? *[:=] *"""
            r"""|["']?, ?["']?(?i:(?:type\W+\w+\W+)?(?:parameter)?value)["']? *[:=] *"""
            r"""|["']\s*>(?=[^\s<])"""
            r"|</(?:name|key)>\s*<value>",
        ),
        ("<key>", r"</key>\s*<string>"),
        (r"<(?:\w+:)?", r"(?: [^<>]*)?>(?:<!\[CDATA\[|\s*(?=[^<>\s]+\s*</)|(?=[^<>\n]+</))"),
        ('(?:variable|output) "', r'" *\{[^{}]*?\b(?:default|value) *= *'),
        # setenv("PASSWORD", "x"), getenv("PASSWORD", "x"), env.PASSWORD || "x"
        (
            r"""(?i:(?:env|get|set|put|add|define|fetch|header|property|config|fill)\w*)"""
            r"""\( *["']#?""",
            rf"""["'], *(?:default ?[=:] ?)?{_OPENS}""",
        ),
        ("", rf"""["'\])]* *(?:\|\||\?\?) *{_OPENS}|\{{{_OPENS}"""),
        (r"\$\{", r":[-=]?(?![?+])"),
        # Dockerfile, C, shells, .netrc, redis.conf, `aws configure set`
        (r"\b(?:ENV|ARG|define|setenv|SetEnv|setx|set -\w+|(?i:config\w* set)(?: -\S+)?) +", " +"),
        (r"\b(?:machine|login) +\S+[\s\v]+", r" +"),
        (r"\bsecrets? set +", r" +(?:(?:--body|-b|--value) +)?(?!-)"),
        (r"(?:--name|--secret-id) +\S*", r"""["']? [^\n]*?--value +"""),
    )
]
_syntaxes_opened_by = matcher(rf"(?:{before})\z" for before, _ in _SYNTAXES)
_SETTER = re.compile(r"(?:^|\.)(?i:set|with)\w*\Z|\.(?:password|apiKey|token|secret)\Z")
_LIST = _compiled(r"""["']? *[:=] *\[(?=\s*["'])""")
_ITEM = _compiled(r"""\s*+["']([^"'\\\n\0]{0,4000}+)["'],?""")
_CALL = _compiled(rf"\({_OPENS}")
_FLAG_VALUE = _compiled(
    r" +(?:\\\n\s*)?(?![-<>|&]|[A-Z_]*(?:PASSWORD|TOKEN|KEY|SECRET|TEXT)\b"
    r"|(?:flag|option|argument|parameter|and|or|to|for|with|in|when)\s)"
)
_COMPARES = _compiled(rf"""["'\]]* *[!=]==? *{_OPENS}| (?:is|was|to):? +|`? *[|│] *`?|[ \t]+""")
_LINE_START = _compiled(r"(?:^|[\n\0])[ \t]*(?:- )?\Z")

_QUOTED = _compiled(
    r'''(?:[bru@LN]|\$)?(?:"""((?:[^"\0]|"(?!""))*+)|\'\'\'((?:[^'\0]|'(?!''))*+)'''
    r"""|"(?![,}\]:][\s"\]}]|[,}\])]*(?:\n|\Z))((?:[^"\\\n\0]|\\[^\0])*+)"""
    r"""|'((?:[^'"\\\n\0]|\\[^\0]|''|"(?![,}\]:]))*+)|`([^`"\n\0]*+))"""
)
_CHARACTER = r"""[^\s"'`\\\0<&;,)}\]]|\\(?![nrtu"'\\/\s\0])"""
# Punctuation ends a value only where it looks like syntax, since passwords contain it too.
_BARE = _compiled(
    rf"""(?:{_CHARACTER}|<(?!/)|[&;,](?![\w .-]{{1,30}}=|[\s"'\\\0&]|\Z)"""
    r"""|[)}\]](?![\s"'\\\0,;)}\]>]|\Z))++"""
)
_REST_OF_LINE = _compiled(r"""(?:[^\s"\\\0]| (?![ #])(?![\w-]{1,30}[:=]))++""")
_COOKIES = _compiled(r"""[\w.-]{1,80}=[^"'\\\r\n\0]*+""")
_SCHEME = _compiled(r"(?i:basic|bearer|token|bot|apikey|api-key|digest|negotiate|ntlm|key) +")
_BLOCK = _compiled(r"(?:[|>][-+\d]{0,2} *|<<[-~]?['\"]?\w+['\"]?)\r?\n([ \t]*)")
_YAML_TAG = _compiled(r"(?:!!\w+|&\w+|[|>][-+]? ) +(?=\S)")  # or a block put on one line
_BLOCK_LINE = _compiled(r"[^\r\n\0]++")
_LINE_BREAK = _compiled(r"[\r\n]++([ \t]*+)")
_ELEMENT_TEXT = _compiled(r"""(?:[^<\]"\\\n\0]|\](?!\]>))++""")
_NEXT_LINE = _compiled(r"""\r?\n[ \t]+(?:- )?(?=["'][^\n:]*\n|[^\s:(=\0]+(?:[\n\0]|\Z))""")

_REFERENCE = (
    r"\$\{[^}]*\}+|\$[A-Z_][A-Z0-9_]*|\$[a-z_:]+[A-Za-z_]*|\$\(.*|\$?\{\{.*|#?\{[A-Za-z_][A-Za-z_.]*\d?(?:[\[(:!][^{}]*)?\}"
    r"|\{\d?\}|%\w+%"
    r"|%(?:\(\w+\))?s|<[\w -]+>|\*+|\.{3}|\[redacted\]"
    r"|(?:~|\.{1,2})?/(?:[a-z_.-]+|Users)(?:/[\w.@-]+)*/?"
)
_PLACEHOLDER = re.compile(
    rf"(?:(?i:bearer|basic|token) ?)?(?:{_REFERENCE})|\W*|(?i:true|false)"
    r"|include|same-origin|omit|[\^~>=<]*\d+\.\d+\.\d+"
)
_ENDS = r"""(?=[\s"'`\\\0,;)}\]]|\.?\Z|\.\s)"""
_NO_VALUE = _compiled(
    rf"(?:{_REFERENCE}|-?\d{{1,3}}(?:\.\d+)?|(?i:true|false|none|null|nil|undefined|yes|no|on|off)"
    rf"|[?]|[$:]\d){_ENDS}|\[redacted\]|[\[{{(]\s|\[\]|\{{\}}|[\[{{(]+[\\\"']|![A-Z][a-z]+ |!vault"
)
_CODE = _compiled(
    r"[&*!(]*(?:[A-Za-z_$][A-Za-z_]*(?:\d{1,3}[a-z_]*)?(?:\??\.|::|->))*"
    r"[A-Za-z_]+(?:\d\d+[a-z]*)?"
    r"""(?:!?\((?:[\s"'\\)*{\[]|[\w.]+[\s,()=\[])"""
    r"""|\[(?:["'\\]|[\w:, .|+-]*[\[\]])|<[A-Za-z]+[>,<])"""
    r"|(?:self|this|cls|os|process|settings|config|cfg|conf|args|opts|options|var|local|data|env"
    r"|req|request|params|props|ctx|user|module|secrets)\.[A-Za-z_]"
    r"|&?(?:str|[sS]tring|int|bytes|bool|boolean|number|any|Any|object|dict|list|SecretStr|Token"
    r"|await|new|lambda|function|async|not|if|[Tt]he|[Aa]n?|is|[Yy]our|[Oo]ptional|required"
    rf"|missing|invalid|expired|include|same-origin|omit|inherit|write|read){_ENDS}"
)
_VARIABLE = _compiled(rf"[A-Za-z_.]+{_ENDS}")
_PROSE = _compiled(r"[A-Za-z][a-z]* [A-Za-z'\"]")


def is_placeholder(value: str) -> bool:
    return len(value) < _WINDOW and _PLACEHOLDER.fullmatch(value) is not None


def is_secret(value: str, level: Secrecy) -> bool:
    """Whether a complete value is a secret, given the secrecy of its name."""
    if not level or is_placeholder(value):
        return False
    return level is Secrecy.CERTAIN or looks_generated(value)


def named_values(text: bytes) -> Iterator[Span]:
    done = 0
    for match in _NAMES.finditer(text):
        start, end = match.span()
        if start < done or not (level := secrecy(name := text[start:end].decode())):
            continue
        if lead := _LIST.match(text, end, end + _WINDOW):
            done = yield from _items(text, lead.end(), level)
            continue
        # Judge only the start: a rejected value is searched again, which must stay linear.
        span = _value_after(text, name, end, end + 2 * _WINDOW)
        if span and is_secret(text[span[0] : span[1]].decode(errors="replace"), level):
            span = _value_after(text, name, end, len(text)) or span
            yield span
            done = span[1]


def _items(text: bytes, at: int, level: Secrecy) -> Generator[Span, None, int]:
    """The secrets in a list of strings. Returns where the list ends."""
    while item := _ITEM.match(text, at):
        if is_secret(item[1].decode(errors="replace"), level):
            yield item.span(1)
        at = item.end()
    return at


def _value_after(text: bytes, name: str, end: int, stop: int) -> Span | None:
    start = end - len(name)
    before, limit = text[max(0, start - 60) : start], end + _WINDOW
    for syntax in sorted(_syntaxes_opened_by(before) or ()):
        if lead := _SYNTAXES[syntax][1].match(text, end, limit):
            if before.endswith((b"<", b">")) or lead[0].endswith(b">"):
                return _span(_ELEMENT_TEXT.match(text, lead.end(), stop))
            return _value(text, lead.end(), stop)
    if lead := _ASSIGNS.match(text, end, limit):
        return _assigned(text, name, before, lead, stop)
    if name.startswith("-") and (lead := _FLAG_VALUE.match(text, end, limit)):
        return _value(text, lead.end(), stop)
    if _SETTER.search(name[-80:]) and (lead := _CALL.match(text, end, limit)):
        return _value(text, lead.end(), stop)
    if (lead := _COMPARES.match(text, end, limit)) and (span := _value(text, lead.end(), stop)):
        value = text[span[0] : span[1]].decode(errors="replace")
        if looks_generated(value) or ("pass" in name.lower() and re.search(r"^\w*[a-z]\d", value)):
            return span
    return None


def _assigned(
    text: bytes, name: str, before: bytes, lead: re.Match[bytes], stop: int
) -> Span | None:
    at, sign = lead.end(), lead[0]
    limit = at + _WINDOW
    if tag := _YAML_TAG.match(text, at, limit):
        at = tag.end()
    if block := _BLOCK.match(text, at, limit):
        return _block(text, block, stop)
    if sign == b":" and (below := _NEXT_LINE.match(text, at, limit)):
        is_key = _LINE_START.search(before) is not None
        return _value(text, below.end(), stop) if is_key else None
    if name.lower().endswith("cookie") and (cookies := _COOKIES.match(text, at, stop)):
        return cookies.span()
    if name.isupper() and sign == b"=":  # an environment variable, whose value is never code
        return _value(text, at, stop, maybe_code=before.endswith((b"(", b", ")))
    if sign == b"= " or before.endswith(b"/etc/") or (name == "PASS" and b":" in sign):
        return None
    starts_line = _LINE_START.search(before) is not None
    if _is_variable(text, at, name, sign) or (
        not starts_line
        and b":" in sign
        and _PROSE.match(text, at, limit)
        and not _SCHEME.match(text, at, limit)
    ):
        return None
    span = _value(text, at, stop)
    if span and span[0] == at:
        if sign.startswith(b'"') and text[at : span[1]].isdigit():
            return None  # a number in a piece of JSON, which would no longer parse
        if starts_line and sign.endswith(b" "):
            return _span(_REST_OF_LINE.match(text, at, stop))
    return span


def _is_variable(text: bytes, at: int, name: str, sign: bytes) -> bool:
    """As in `self.token = token` and `connect(password=db_password)`."""
    if not (match := _VARIABLE.match(text, at, at + _WINDOW)):
        return False
    value, after = match[0].decode(), text[match.end() : match.end() + 1]
    is_listed = after in (b",", b")") or (after == b";" and sign.endswith(b" "))
    is_compound = re.search(r"[_.]|[a-z][A-Z]", value) is not None
    if secrecy(value):
        is_same = name.lower().endswith(value.lower())
        return is_listed or (b"=" in sign and (is_same or (is_compound and b" " in sign)))
    return is_listed and is_compound


def _value(text: bytes, at: int, stop: int, maybe_code: bool = True) -> Span | None:
    if quoted := _QUOTED.match(text, at, stop):
        return quoted.span(quoted.lastindex or 0)
    limit = at + _WINDOW
    if scheme := _SCHEME.match(text, at, limit):
        at = scheme.end()
    if _NO_VALUE.match(text, at, limit) or (maybe_code and _CODE.match(text, at, limit)):
        return None
    if text[at : at + 2] in (b'f"', b"f'", b"b\\", b"r\\", b"f\\"):
        return None
    return _span(_BARE.match(text, at, stop))


def _block(text: bytes, header: re.Match[bytes], stop: int) -> Span | None:
    """The lines of a YAML block or a here-document that are indented at least as its first."""
    indent, is_yaml = header[1], not header[0].startswith(b"<<")
    if is_yaml and not indent:
        return None
    end = at = header.end()
    while line := _BLOCK_LINE.match(text, at, stop):
        if not is_yaml and line[0].strip() and header[0].strip(b"<-~'\" \t\r\n") == line[0].strip():
            break
        end = line.end()
        if not (gap := _LINE_BREAK.match(text, end, stop)) or not gap[1].startswith(indent):
            break
        at = gap.end()
    return header.end(), end


def _span(match: re.Match[bytes] | None) -> Span | None:
    return match.span() if match else None
