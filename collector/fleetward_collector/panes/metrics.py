"""Aggregates pane reports into metric points: sums as deltas, and the last value of each gauge."""

from fleetward_collector.own_records import RecordBuilder
from fleetward_collector.panes.dialect import PREFIX
from fleetward_collector.panes.tracker import PaneReport
from fleetward_core.records import MetricPoint
from fleetward_core.vocabulary import INSTANCE_ATTRIBUTE, Activity

_EVERY_S = 60
_SUM_UNITS = {"time": "s", "news": "1", "output": "{character}"}
_GAUGE_UNITS = {"cpu.time": "s", "io": "By", "memory": "By"}

_Series = tuple[str, tuple[tuple[str, str], ...]]  # a metric's name, and its attributes


class PaneMetrics:
    """Accumulates each instance's time, output and resource use between collections."""

    def __init__(self, records: RecordBuilder) -> None:
        self._records = records
        self._values: dict[_Series, float] = {}
        self._activities: dict[str, Activity] = {}
        self._collected_at: float | None = None

    def record(self, report: PaneReport) -> None:
        instance = report.instance
        if activity := self._activities.pop(instance, None):
            self._record("time", instance, report.at - report.since, activity=activity.value)
        if report.condition.activity != Activity.EXITED:
            self._activities[instance] = report.condition.activity
        for kind in report.new_output:
            self._record("news", instance, 1, kind=kind.value)
        for kind, size in (+report.sizes).items():
            self._record("output", instance, size, kind=kind.value)
        if report.usage:
            self._record("cpu.time", instance, report.usage.cpu_s)
            self._record("io", instance, report.usage.io_bytes)
            self._record("memory", instance, report.usage.memory_bytes)

    def collect(self, now: float) -> list[MetricPoint]:
        """Returns nothing until a minute has passed since the last collection."""
        if self._collected_at is not None and abs(now - self._collected_at) < _EVERY_S:
            return []
        points = [self._point(series, value, now) for series, value in self._values.items()]
        self._values, self._collected_at = {}, now
        return points

    def _record(self, name: str, instance: str, value: float, **labels: str) -> None:
        series = name, ((INSTANCE_ATTRIBUTE, instance), *labels.items())
        self._values[series] = value + (self._values.get(series, 0) if name in _SUM_UNITS else 0)

    def _point(self, series: _Series, value: float, now: float) -> MetricPoint:
        name, attributes = series
        is_sum = name in _SUM_UNITS
        return self._records.metric_point(
            PREFIX + name,
            now,
            dict(attributes),
            key=series,
            value=value,
            unit=(_SUM_UNITS if is_sum else _GAUGE_UNITS)[name],
            summed_since=min(self._collected_at or now, now) if is_sum else None,
        )
