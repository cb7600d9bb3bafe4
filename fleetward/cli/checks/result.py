"""What one check found."""

from dataclasses import dataclass

OK, NOTE, PROBLEM = "ok", "note", "problem"  # a note is a limit that one may well live with


@dataclass(frozen=True)
class CheckResult:
    level: str
    finding: str
    remedy: str | None = None
