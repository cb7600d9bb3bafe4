"""Words and table cells for costs, waste and history, for the terminal and the dashboard."""

from collections.abc import Iterator, Sequence

from fleetward_core.formatting.cells import Cells
from fleetward_core.formatting.phrases import name_of
from fleetward_core.text import counted, duration, local_time
from fleetward_core.views.costs import ClientHistory, CostShare, CostsView, WastefulRun

WASTE_MEANING = "Waits for a person, and incidents that you mark wrong, do not count as waste."
_TITLE_LENGTH = 60


def dollars(usd: float | None) -> str:
    if usd is None:
        return "-"
    return "<$0.01" if 0 < usd < 0.005 else f"${usd:,.2f}"


def history_summary(clients: Sequence[ClientHistory]) -> str:
    total = counted(sum(each.conversations for each in clients), "conversation")
    return f"{total} ({', '.join(f'{each.client} {each.conversations:,}' for each in clients)})"


def waste_summary(view: CostsView) -> str:
    if not (checked := view.runs - view.runs_unchecked):
        return "No run was checked."
    if not view.runs_wrong:
        return f"Nothing was wasted in {counted(checked, 'run')}. A wait for a person is no waste."
    waste, total = view.waste, view.spending.cost_usd
    money = "no known cost" if waste.cost_usd is None else dollars(waste.cost_usd)
    if waste.cost_usd and total:
        money += f" ({waste.cost_usd / total:.1%} of {dollars(total)})"
    return (
        f"{view.runs_wrong:,} of {counted(checked, 'run')} went wrong. Inside incidents: "
        f"{duration(waste.time_s)}, {counted(waste.tokens, 'token')} and {money}."
    )


def caveats(view: CostsView) -> Iterator[str]:
    if view.runs_unchecked:
        yield (
            f"Not checked for incidents: {counted(view.runs_unchecked, 'imported run')}. "
            "Import again with `--detect`."
        )
    if unpriced := view.spending.unpriced_calls:
        yield (
            f"Left out for want of a price: {counted(unpriced, 'model call')}. "
            "`prices.toml` in the home folder can price later calls."
        )


def title_of(row: WastefulRun) -> str:
    prompt = None if row.title == row.role else row.title
    return " ".join((prompt or name_of(row)).split())


def of_wasteful_run(row: WastefulRun) -> Cells:
    title = title_of(row)
    return {
        "Wasted": dollars(row.waste.cost_usd),
        "Tokens": f"{row.waste.tokens:,}",
        "Time": duration(row.waste.time_s),
        "Trouble": ", ".join(row.kinds),
        "Incident": str(row.worst_incident),
        "Started": local_time(row.started_at),
        "Project": row.project or "-",
        "Run": title if len(title) <= _TITLE_LENGTH else f"{title[: _TITLE_LENGTH - 1]}…",
    }


def of_share(heading: str, row: CostShare) -> Cells:
    return {
        heading: row.name or "(none)",
        "Cost": dollars(row.cost_usd),
        "Tokens": f"{row.tokens:,}",
    }
