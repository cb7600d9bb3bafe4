"""Reads a user's UTF-8 or UTF-16 text file with a clear error, and replaces a file of ours."""

import codecs
from pathlib import Path

from fleetward_core.errors import FleetwardError


def read_text(file: Path) -> str:
    """Returns the file's text, with every line ending converted to a line feed."""
    try:
        content = file.read_bytes()
    except OSError as error:
        raise FleetwardError(f"cannot read {file}: {error.strerror}") from error
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise FleetwardError(f"{file}:{line} is not UTF-8; save the file as UTF-8") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def replace_text(file: Path, text: str) -> None:
    """Writes the file in one step, so that a reader never sees half of it."""
    draft = file.with_suffix(".new")
    draft.write_text(text)
    draft.replace(file)
