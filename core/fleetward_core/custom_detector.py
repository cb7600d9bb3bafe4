"""The public interface of a user's own detector."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, kw_only=True, eq=False)
class CustomDetector:
    """A detector that a package offers in the entry point group `fleetward.detectors`.

    Its expressions may read the columns of `fleetward.features()`, one row at a time. It is asked
    only about a run that may be in mid-turn.
    """

    kind: Literal["stuck", "loop", "error_loop", "degraded"]  # chooses the ladder
    holds: "pl.Expr"  # true at each tick at which the fault is present; null counts as false
    evidence: "pl.Expr | str"  # a sentence that a person can check
    hold_s: float = 0  # how long it must hold before an incident opens
    confidence: float = 0.6
