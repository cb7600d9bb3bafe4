"""Reads the Arrow stream in which the result of a user's query is passed on."""

import pyarrow as pa


def result_table(stream: bytes) -> pa.Table:
    table = pa.ipc.open_stream(stream).read_all()
    names: list[str] = []
    for name in table.column_names:  # a join can give two columns one name
        while name in names:
            name += "_"
        names.append(name)
    return table.rename_columns(names)


def seconds_in(interval: pa.MonthDayNano) -> float:
    """A month has 30 days, by DuckDB's own rule."""
    return float((interval.months * 30 + interval.days) * 86_400 + interval.nanoseconds / 1e9)
