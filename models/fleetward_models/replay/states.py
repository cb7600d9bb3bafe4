"""Replays past runs for the store: their incidents, and each instance's states over time."""

import polars as pl

from fleetward_core.incident_kinds import STATE_OF_KIND
from fleetward_core.incidents import Incident, StateInterval
from fleetward_core.settings import Settings
from fleetward_core.vocabulary import Activity, State
from fleetward_models.assess import untroubled_state
from fleetward_models.forests.model import Model
from fleetward_models.replay.history import History
from fleetward_models.replay.incidents import abandon_open_incidents, assess_history, fold

_CONDITION = ("instance", "run", "state", "activity", "progressing")
_AT_THE_END = ("score", "busy_ratio", "context_tokens", "context_share")


def replay_with_states(
    history: History,
    settings: Settings,
    model: Model,
) -> tuple[list[Incident], list[StateInterval]]:
    """An `Assessment` for every tick of months is too slow, so the states are found in polars."""
    ticks: list[pl.DataFrame] = []

    def keep(scored: pl.DataFrame) -> None:
        ticks.append(_main_ticks(scored, settings))

    found = fold(assess_history(history, settings, model, set(), keep), settings)
    incidents = abandon_open_incidents(found)
    if not ticks:
        return incidents, []
    return incidents, _intervals(_with_incidents(pl.concat(ticks), found), settings.tick_s)


def _main_ticks(scored: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    no_team = {"cycle_at": pl.lit(None, pl.Float64), "working_children": pl.lit(0)}
    any_run_progresses = (pl.col("progressing") & ~pl.col("is_past")).any().over("instance", "now")
    return (
        scored.lazy()
        .with_columns(progressing=any_run_progresses, **no_team)
        .filter(pl.col("is_main") & ~pl.col("is_past"))
        .with_columns(state=untroubled_state(settings.detect))
        .select("now", *_CONDITION, *_AT_THE_END)
        .cast({pl.String: pl.Categorical})  # a string would keep its whole batch in memory
        .collect()
    )


def _with_incidents(ticks: pl.DataFrame, incidents: list[Incident]) -> pl.DataFrame:
    """As in the daemon, an incident sets the state from its detection until it is closed."""
    ticks = ticks.sort("now", maintain_order=True)
    for kind, state in reversed(STATE_OF_KIND.items()):  # so that the worst is set last
        spans = [
            (each.instance, each.detected_at, each.closed_at or float("inf"))
            for each in incidents
            if each.kind == kind
        ]
        if not spans:
            continue
        schema = {"instance": pl.Categorical, "now": pl.Float64, "until": pl.Float64}
        starts = pl.DataFrame(spans, schema, orient="row").sort("now")
        starts = starts.with_columns(pl.col("until").cum_max().over("instance"))
        stands = (pl.col("now") < pl.col("until")).fill_null(False)
        ticks = (
            ticks.join_asof(starts, on="now", by="instance", check_sortedness=False)
            .with_columns(
                state=pl.when(stands).then(pl.lit(state.value)).otherwise("state"),
                progressing=pl.col("progressing") & ~stands,
            )
            .drop("until")
        )
    return ticks


def _intervals(ticks: pl.DataFrame, tick_s: float) -> list[StateInterval]:
    """The time since the last tick counts towards the condition found at this one."""
    now, before = pl.col("now"), pl.col("now").shift()
    follows = (pl.col("instance") == pl.col("instance").shift()) & (now - before < 1.5 * tick_s)
    follows = follows.fill_null(False)
    merged = (
        ticks.sort("instance", "now")
        .with_columns(
            started_at=pl.when(follows).then(before).otherwise(now - 0.001),  # none may be empty
            interval=pl.struct(*_CONDITION, stretch=(~follows).cum_sum()).rle_id(),
        )
        .group_by("interval", maintain_order=True)
        .agg(pl.col(*_CONDITION, *_AT_THE_END).last(), pl.min("started_at"), ended_at=now.max())
        .drop("interval")
    )
    rows = merged.to_dicts()
    for row in rows:
        row["state"], row["activity"] = State(row["state"]), Activity(row["activity"])
    return [StateInterval(**row) for row in rows]
