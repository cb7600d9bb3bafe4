"""Reads from a tool call's arguments what the call is for, and its command, program and file."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import orjson

from fleetward_core.content.hashes import canonical
from fleetward_core.events import Purpose

_READ_CHARACTERS = 1000
_NAME_CHARACTERS = 100
_PROSE_CHARACTERS = 300
_FEWEST_WORDS = 8
_COMMAND_KEYS = ("command", "cmd", "full_command")
_FILE_KEYS = ("file_path", "filePath", "absolute_path", "notebook_path", "filename", "path")
_PATCHED_FILE = re.compile(r"\*\*\* (?:Update|Add|Delete) File: ([^\n\\\"]+)")
_FILE_NAME = re.compile(r"[\s/'\"]([\w-][\w.-]{0,80}\.[a-z]{1,5})(?=[\s'\";:|&)]|\Z)")
# What may stand before the program that a command line is about.
_PREAMBLE = re.compile(
    r"""(?:[\s(]+ | \#.* | \w+=[^\s;&]*\s*(?:&&|;)?
    | (?:cd|set|export|source|\.|echo)\ [^\n;&|>]*(?:&&|;|\n)
    | (?:sudo|time|env|timeout\ \d+\w?|(?:ba|z)?sh\ -l?c)\ ['"]?
    )*(?P<program>[^\s;&|<>()'"]*)\ *(?P<first>[\w-]*)""",
    re.VERBOSE,
)
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
_WRITES = re.compile(r"(?<![\d&>])>>? *(?!&|/dev/)[^ >]|\A\w+ (?:-\w+ )*-\w?i\b")
_NAME_WORDS = re.compile(r"[A-Z]?[a-z]+")
_READ, _EDIT, _RUN = Purpose.READ, Purpose.EDIT, Purpose.RUN


def _by_word(**words: str) -> dict[str, Purpose]:
    return {word: Purpose(purpose) for purpose, each in words.items() for word in each.split()}


# The words in a tool's name. Its first word that is listed here decides.
_TOOLS = _by_word(
    edit="edit write replace patch insert create",
    read="read view open",
    search="search grep glob find",
)
# Not `complete_task` and the like, which tick off one item of many.
_FINISHING_TOOLS = re.compile(r"(?:task_)?(?:done|finish)|submit|final_answer|attempt_completion")
_PROGRAMS = _by_word(
    edit="tee patch",
    read="cat head tail nl sed awk less bat jq ls tree wc diff echo printf journalctl",
    search="grep egrep rg ag fd locate which",
)
# As in `git diff` and `docker logs`, which print text that may be about anything.
_SUBCOMMANDS = _by_word(read="diff show log logs blame view", search="grep")


@dataclass(slots=True)
class Request:
    """What a tool call asks for."""

    purpose: Purpose
    command: str | None = None  # of a shell
    program: str | None = None
    file: str | None = None  # without its folder


def parsed(arguments: Any) -> Any:
    """The arguments as a structure if they are JSON, and without a shell command's description."""
    if isinstance(arguments, str):
        try:
            arguments = orjson.loads(arguments)
        except orjson.JSONDecodeError:
            return arguments
    if isinstance(arguments, dict) and "command" in arguments and "description" in arguments:
        # A model words its description of the same shell command anew each time.
        return {key: value for key, value in arguments.items() if key != "description"}
    return arguments


def request_of(tool: str | None, arguments: Any) -> Request:
    """`arguments` must have been `parsed`."""
    purpose = _purpose_of_name(tool or "")
    values = arguments if isinstance(arguments, dict) else {"input": arguments}
    command = values.get(next(filter(values.__contains__, _COMMAND_KEYS), None))
    path = None
    if not values.keys().isdisjoint(_FILE_KEYS):
        path = next((values[key] for key in _FILE_KEYS if isinstance(values.get(key), str)), None)
    if path is not None:
        if isinstance(command, str):  # an editor's operation, such as `view` or `str_replace`
            purpose = _purpose_of_name(command[:40]) or purpose
        return Request(purpose or Purpose.OTHER, file=_name(path))
    if isinstance(command, list):
        command = " ".join(word if isinstance(word, str) else canonical(word) for word in command)
    if isinstance(command, str) and command:
        return _shell_request(command)
    patch = values.get("input", values.get("patchText"))
    if isinstance(patch, str) and (patched := _PATCHED_FILE.search(patch, 0, _READ_CHARACTERS)):
        return Request(Purpose.EDIT, file=_name(patched[1]))
    if purpose in (None, Purpose.SEARCH) and any(map(_is_prose, values.values())):
        return Request(Purpose.ASK)
    return Request(purpose or Purpose.OTHER)


def _is_prose(value: Any) -> bool:
    words = value[:_PROSE_CHARACTERS].split() if isinstance(value, str) else []
    return len(words) >= _FEWEST_WORDS and sum(map(str.isalpha, words)) >= 2 / 3 * len(words)


def _name(path: str) -> str | None:
    name = path.rpartition("/")[2]
    return name if 0 < len(name) <= _NAME_CHARACTERS and name.isprintable() else None


def _shell_request(command: str) -> Request:
    head = command[:_READ_CHARACTERS]
    start = _PREAMBLE.match(head)
    assert start  # every part of the pattern is optional
    program = _name(start["program"]) or ""
    line = head[start.start("program") :].partition("\n")[0]
    purpose = _PROGRAMS.get(program) or _SUBCOMMANDS.get(start["first"])
    purpose = purpose or _purpose_of_name(program) or _RUN
    if purpose == _READ and _WRITES.search(_QUOTED.sub("_", line)):
        purpose = _EDIT
    if purpose == _EDIT and head.count("\n") < 2 and "&&" in line:
        purpose = _RUN  # it goes on to try the edit
    if purpose == _READ and "| grep " in line:
        purpose = Purpose.SEARCH
    files = _FILE_NAME.findall(line)
    return Request(purpose, command, program or None, files[-1] if files else None)


@lru_cache(maxsize=1024)
def _purpose_of_name(name: str) -> Purpose | None:
    words = [word.lower() for word in _NAME_WORDS.findall(name.rpartition("__")[2])]
    if _FINISHING_TOOLS.fullmatch("_".join(words)):
        return Purpose.FINISH
    return next((_TOOLS[word] for word in words if word in _TOOLS), None)
