"""Finds the entries of requirements.md that no task refers to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fleetward_taskboard.file.lines import Lines, readable
from fleetward_taskboard.file.markup import BULLET, visible
from fleetward_taskboard.file.storage import named_file, read_bytes
from fleetward_taskboard.task import BoardTask

_ID = r"(?:[A-Z]{1,6}[_-]?|(?i:req(?:uirement)?|n?fr)[ _-]?)(?:[A-Z]+-)?\d+(?:\.\d+)*"
_DEFINED = re.compile(rf"(?:[\W_]|\d+[.)]\s|\[[xX]\])*(?P<id>{_ID})(?![\w-])[\W_]*(?P<text>.*)")
_NOT_AN_ID = re.compile(r"(?i)(utf|iso|sha|rfc|ipv|mp|es|html|css|http|aes|md|ec|x)[_-]?\d+|S3")
_NUMBERS = re.compile(r"(?i)requirements?[*_]*:[*_ ]*(\d[\d., ]*)")
_HEADING = re.compile(r"\s*#{2,}\s+")
_FILLER = re.compile(r"must|shou|shal|will|with|that|this|from|have|able|when|each|supp|user")


@dataclass(frozen=True)
class Requirement:
    id: str | None
    line: int
    text: str


def unreferenced(project: Path, tasks: Sequence[BoardTask]) -> list[Requirement]:
    """Matches requirements by id or, if they have none, by finding half their words in one task."""
    file = named_file(project, "requirements.md")
    if not file.exists():
        return []
    lines = [readable(line) for line in visible(Lines.of(read_bytes(file)).bare())[0]]
    if named := _named(lines):
        text = "\n".join(task.text for task in tasks)
        mentions = re.findall(rf"(?i)(?<![^\W_]){_ID}", text)
        mentions += [f"req{n}" for row in _NUMBERS.findall(text) for n in re.split("[, ]+", row)]
        keys = {_key(mention) for mention in mentions}
        covered = keys | {key.rpartition(".")[0] for key in keys}  # a mention of 3.1 covers 3
        return [each for key, each in named.items() if key not in covered]
    stems = [_stems(task.text) for task in tasks]
    return [
        each
        for each in _listed(lines)
        if (own := _stems(each.text)) and all(2 * len(own & other) < len(own) for other in stems)
    ]


def _named(lines: list[str]) -> dict[str, Requirement]:
    named: dict[str, Requirement] = {}
    for number, line in enumerate(lines, 1):
        if (found := _DEFINED.match(line)) and not _NOT_AN_ID.fullmatch(found["id"]):
            text = found["text"].strip(" |*")
            named.setdefault(_key(found["id"]), Requirement(found["id"], number, text))
    return named


def _listed(lines: list[str]) -> list[Requirement]:
    """Returns the top-level list items or, if there are none, the headings."""
    for mark in (BULLET, _HEADING):
        found = [
            Requirement(None, number, line[start.end() :].strip())
            for number, line in enumerate(lines, 1)
            if (start := mark.match(line)) and not line.startswith(("  ", "\t"))
        ]
        if found:
            return found
    return []


def _key(name: str) -> str:
    return re.sub(r"[ _-]|(?<!\d)0+(?=\d)", "", name.lower().replace("requirement", "req"))


def _stems(text: str) -> set[str]:
    stems = {word[:4] for word in re.findall(r"[^\W\d_]{4,}", text.casefold())}
    return {stem for stem in stems if not _FILLER.fullmatch(stem)}
