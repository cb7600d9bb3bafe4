"""The dashboard's pages, one to a module, and the list of them."""

from collections.abc import Callable
from dataclasses import dataclass

from fleetward_dashboards.session import Session
from fleetward_dashboards.tabs import costs, fleet, incident, instance, kpis, models, network


@dataclass(frozen=True)
class Tab:
    """One page in the navigation bar."""

    title: str
    draw: Callable[[Session], None]
    refresh_s: float

    @property
    def path(self) -> str:
        return self.title.lower()


TABS = (
    Tab("Fleet", fleet.draw, 3),
    Tab("Costs", costs.draw, 30),
    Tab("KPIs", kpis.draw, 15),
    Tab("Incident", incident.draw, 5),
    Tab("Instance", instance.draw, 10),
    Tab("Network", network.draw, 5),
    Tab("Models", models.draw, 30),
)
