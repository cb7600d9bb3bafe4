"""The result of one `doctor` check."""

from dataclasses import dataclass

OK, NOTE, PROBLEM = "ok", "note", "problem"  # a note is a limitation, and not an error


@dataclass(frozen=True)
class CheckResult:
    level: str
    finding: str
    remedy: str | None = None
