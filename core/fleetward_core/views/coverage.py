"""What can be seen of each service, for `doctor` and the Fleet page."""

from dataclasses import dataclass

from fleetward_core.views import View

YES, PARTLY, NO, NOT_YET = "yes", "partly", "no", "not yet"


@dataclass(frozen=True)
class Ability:
    """Whether one kind of trouble would be seen."""

    seen: str  # NOT_YET if the service has done nothing by which to tell
    why: str | None = None
    switch: str | None = None  # what the user can do to have the rest


@dataclass(frozen=True, kw_only=True)
class ServiceCoverage:
    service: str  # or a client's name
    hangs: Ability
    loops: Ability
    cost: Ability

    def abilities(self) -> dict[str, Ability]:
        return {"hangs": self.hangs, "loops": self.loops, "cost": self.cost}

    def advice(self) -> list[str]:
        """A sentence or two for each gap. Gaps with one cause and one switch share theirs."""
        names_by_advice: dict[str, list[str]] = {}
        for name, ability in self.abilities().items():
            if ability.switch:
                names_by_advice.setdefault(f"{ability.why}. {ability.switch}", []).append(name)
        return [
            f"{', '.join(names).capitalize()}: {advice}"
            for advice, names in names_by_advice.items()
        ]


@dataclass(frozen=True, kw_only=True)
class CoverageView(View):
    NAME = "coverage"

    services: list[ServiceCoverage]
