"""Loads and runs users' own detectors. One that fails is reported, and stops no other."""

import math
import re
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points

import polars as pl

from fleetward_core.custom_detector import CustomDetector
from fleetward_core.errors import FleetwardError
from fleetward_core.incident_kinds import NO_PROGRESS
from fleetward_core.problems import cause_of
from fleetward_core.settings import DetectSettings
from fleetward_core.vocabulary import IncidentKind
from fleetward_models.detectors.base import Detector, Rule
from fleetward_models.detectors.public_columns import PUBLIC_COLUMNS, public_features

GROUP = "fleetward.detectors"

_NAME = re.compile(r"[A-Za-z][\w.-]{0,63}", re.ASCII)
# Neither a panic in polars nor a module's `sys.exit()` is an Exception.
_ERRORS = (Exception, SystemExit, pl.exceptions.PanicException)


@dataclass(frozen=True)
class Plugin:
    """Stands for a custom detector among the built-in ones.

    Its rule reads columns that `Plugins.with_results` adds, so none of the user's code runs in
    the built-in detectors' query, or travels to a Dask worker.
    """

    name: str
    kind: IncidentKind
    hold_s: float
    confidence: float

    @property
    def __name__(self) -> str:
        return self.name

    @property
    def column(self) -> str:
        """Holds the evidence where the detector holds, and otherwise null."""
        return f"plugin {self.name}"

    def __call__(self, limits: DetectSettings) -> Rule:
        return Rule(
            kind=self.kind,
            holds=pl.col(self.column).is_not_null(),
            evidence=pl.col(self.column),
            confidence=self.confidence,
            onset_at=pl.col("now"),
            hold_s=pl.lit(self.hold_s),
        )


class Plugins:
    """The custom detectors that are installed, and what has gone wrong with them."""

    def __init__(self, reserved: Collection[str]) -> None:
        self.detectors: list[Plugin] = []
        self.packages: dict[str, str] = {}  # the name and version, by the name of the detector
        self._loaded: dict[str, CustomDetector] = {}
        self._refusals: list[str] = []
        self._failures: dict[str, tuple[float, str]] = {}
        for point in sorted(entry_points(group=GROUP), key=lambda p: (p.name, _package(p))):
            try:
                self._add(point, reserved)
            except _ERRORS as error:
                self._refusals.append(
                    f"the detector {point.name!r} of {_package(point)} is not used: "
                    f"{cause_of(error)}"
                )

    def problems(self, within_s: float = math.inf) -> list[str]:
        """One line for each detector that was refused, or that raised in the last `within_s`."""
        since = time.monotonic() - within_s
        return [*self._refusals, *(text for at, text in [*self._failures.values()] if at >= since)]

    def with_results(self, scored: pl.DataFrame, detectors: Iterable[Detector]) -> pl.DataFrame:
        """Adds the column of each plug-in among the detectors."""
        if not (plugins := [each for each in detectors if isinstance(each, Plugin)]):
            return scored
        points = scored["maybe_mid_turn"].fill_null(False).arg_true()
        rows = public_features(scored)[points]
        results = []
        for plugin in plugins:
            result = pl.repeat(None, len(scored), dtype=pl.String, eager=True).alias(plugin.column)
            try:
                holding, evidence = _run(self._loaded[plugin.name], rows)
                result.scatter(points[holding], evidence.fill_null(f"{plugin.name} holds"))
            except _ERRORS as error:
                self._note_failure(plugin.name, error)
            results.append(result)
        return scored.with_columns(results)

    def _add(self, point: EntryPoint, reserved: Collection[str]) -> None:
        name = point.name
        if name in reserved:
            raise FleetwardError("that is the name of a built-in detector or a kind of incident")
        if name in self.packages:
            raise FleetwardError(f"{self.packages[name]} has one of that name")
        if not _NAME.fullmatch(name):
            raise FleetwardError("a name is a letter and up to 63 letters, digits, _, . or -")
        custom = _checked(point.load(), point.value)
        self._loaded[name], self.packages[name] = custom, _package(point)
        self.detectors.append(
            Plugin(name, IncidentKind(custom.kind), float(custom.hold_s), float(custom.confidence))
        )

    def _note_failure(self, name: str, error: BaseException) -> None:
        text = (
            f"the detector {name!r} of {self.packages[name]} failed, so it may have missed a "
            f"fault: {cause_of(error)}"
        )
        # The first text is kept, since a text that varied would be reported again each time.
        _, text = self._failures.get(name, (0, text))
        self._failures[name] = time.monotonic(), text


def _package(point: EntryPoint) -> str:
    return f"{point.dist.name} {point.dist.version}" if point.dist else point.module


def _checked(custom: object, place: str) -> CustomDetector:
    if not isinstance(custom, CustomDetector):
        raise FleetwardError(f"{place} is not a fleetward.CustomDetector")
    if custom.kind not in NO_PROGRESS:
        raise FleetwardError(f"its kind is {custom.kind!r}; use {', '.join(NO_PROGRESS)}")
    if not (isinstance(custom.holds, pl.Expr) and isinstance(custom.evidence, pl.Expr | str)):
        raise FleetwardError("`holds` must be a polars expression, and `evidence` one or a string")
    if not (isinstance(custom.hold_s, int | float) and 0 <= custom.hold_s < math.inf):
        raise FleetwardError("`hold_s` must be a number, 0 or more")
    if not (isinstance(custom.confidence, int | float) and 0 <= custom.confidence <= 1):
        raise FleetwardError("`confidence` must be a number from 0 to 1")
    read = {name for each in (custom.holds, _evidence(custom)) for name in each.meta.root_names()}
    if missing := sorted(read - {"instance", "time", *PUBLIC_COLUMNS}):
        raise FleetwardError(f"fleetward.features() has no column {', '.join(map(repr, missing))}")
    return custom


def _evidence(custom: CustomDetector) -> pl.Expr:
    return pl.lit(custom.evidence) if isinstance(custom.evidence, str) else custom.evidence


def _run(custom: CustomDetector, rows: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
    """Returns the numbers of the rows at which it holds, and the evidence for each."""
    evidence = _evidence(custom)
    # The daemon has one tick and a replay has all, so they would disagree.
    if not all(each.meta.is_row_separable(schema=rows.schema) for each in (custom.holds, evidence)):
        raise FleetwardError("it reads other rows, as `shift` and `mean` do; use one row at a time")
    holds = rows.with_columns(holds=custom.holds)["holds"]
    if holds.dtype != pl.Boolean:
        raise FleetwardError(f"`holds` gives {holds.dtype}, not true or false")
    holding = holds.fill_null(False).arg_true()
    return holding, rows[holding].with_columns(evidence=evidence.cast(pl.String))["evidence"]
