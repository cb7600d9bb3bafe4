"""Decodes a file into lines, and encodes them again with no byte changed."""

import codecs
import re
from dataclasses import dataclass
from typing import Self

_BOMS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),  # must precede UTF-16's BOM, which is a prefix of it
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


@dataclass
class Lines:
    """A file's lines, with the encoding and line endings needed to write it back exactly."""

    items: list[str]  # each with its own ending
    encoding: str
    bom: bytes
    rest: bytes  # trailing bytes that could not be decoded

    @classmethod
    def of(cls, content: bytes) -> Self:
        marked = (pair for pair in _BOMS if content.startswith(pair[0]))
        bom, encoding = next(marked, None) or (b"", _guess_encoding(content))
        body = content[len(bom) :]
        try:
            text = codecs.getincrementaldecoder(encoding)(_errors(encoding)).decode(body)
        except UnicodeDecodeError:
            text = ""
        rest = body[len(text.encode(encoding, _errors(encoding))) :]
        return cls(_LINE.findall(text), encoding, bom, rest)

    def content(self) -> bytes:
        return self.bom + "".join(self.items).encode(self.encoding, self._errors) + self.rest

    @property
    def is_terminated(self) -> bool:
        return not self.items or bool(self._ending(-1))

    def bare(self) -> list[str]:
        return [line.rstrip("\r\n") for line in self.items]

    def rewrite(self, at: int, start: int, end: int, text: str) -> None:
        line = self.items[at]
        self.items[at] = line[:start] + self._writable(text) + line[end:]

    def splice(self, start: int, end: int, new: list[str]) -> None:
        """Replaces lines, keeping the file's line endings and any lack of a final newline."""
        near = (*range(start - 1, -1, -1), *range(start, len(self.items)))
        ending = next(filter(None, map(self._ending, near)), "\n")
        was_terminated = self.is_terminated
        if not was_terminated:
            self.items[-1] += ending
        self.items[start:end] = [self._writable(line) + ending for line in new]
        if not was_terminated and self.items:
            self.items[-1] = self.items[-1].rstrip("\r\n")

    @property
    def _errors(self) -> str:
        return _errors(self.encoding)

    def _ending(self, at: int) -> str:
        return self.items[at][len(self.items[at].rstrip("\r\n")) :]

    def _writable(self, text: str) -> str:
        return text.encode(self.encoding, "replace").decode(self.encoding)


def readable(text: str) -> str:
    """Replaces undecodable bytes, and removes invisible spaces."""
    text = re.sub("[\ud800-\udfff]", "\ufffd", text)
    return re.sub("[\u200b-\u200d\u2060\ufeff]", "", text).replace("\xa0", " ")


def _errors(encoding: str) -> str:
    return "surrogatepass" if encoding.endswith(("-le", "-be")) else "surrogateescape"


def _guess_encoding(content: bytes) -> str:
    start = content[:200]
    for encoding, zeros, letters in (("utf-16-le", 1, 0), ("utf-16-be", 0, 1)):
        if start[zeros::2].count(0) > len(start) / 4 > start[letters::2].count(0):
            return encoding
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(content)
    strays = len(re.findall("[\udc80-\udcff]", text))
    # A mostly UTF-8 file can hold a few stray bytes from a program that used another encoding.
    return "cp1252" if strays > len(re.findall("[^\x00-\x7f\udc80-\udcff]", text)) else "utf-8"
