"""Custom detectors, from distributions that are on the path."""

import re
import time
import tomllib
from pathlib import Path

import pytest

from fleetward.cli.checks import detectors as doctor
from fleetward_core.settings import Settings
from fleetward_models.detectors import installed_plugins
from fleetward_models.groups import GROUP_DETECTORS
from fleetward_models.recovery import UNVERIFIED
from tests.support import EXAMPLE_RUN, wait_until
from tests.support.daemon import fleetward, fleetward_json, in_process
from tests.support.plugins import put_on_path, take_off_path, write_distribution
from tests.support.scenario import Scenario

BUSY = 'CustomDetector(kind="degraded", holds=pl.col("window_tool_calls") >= 2, evidence="busy")'
RAISES = 'pl.col("window_tool_calls").map_elements(lambda n: divmod(n, 0), return_dtype=pl.Boolean)'


def detector(holds="pl.lit(True)", kind="degraded", evidence='"x"', more=""):
    return f"it = CustomDetector(kind={kind!r}, holds={holds}, evidence={evidence}, {more})"


@pytest.fixture
def install(tmp_path):
    folder = tmp_path / "site"
    folder.mkdir()
    put_on_path(folder)

    def install(package, source, name):
        write_distribution(folder, package, source, {name: f"{package}:it"})
        take_off_path(folder)
        put_on_path(folder)

    install.folder = folder
    yield install
    take_off_path(folder)


def test_the_manuals_example_finds_its_fault_and_leaves_other_work_alone(install):
    page = (Path(__file__).parents[2] / "docs/python-api.md").read_text()
    section = page.partition("## Custom detectors")[2]
    source, project = (
        re.search(rf"```{language}\n(.*?)```", section, re.S)[1] for language in ("python", "toml")
    )
    points = tomllib.loads(project)["project"]["entry-points"]["fleetward.detectors"]
    write_distribution(install.folder, "my_detectors", source, points)

    story = Scenario().prompt().work(70, after=2)
    [incident] = story.incidents()
    assert (incident.kind, incident.detectors) == ("degraded", ["no_edits"])
    assert incident.evidence == "70 calls in 5 minutes, and no edit"
    assert 57 <= incident.detected_at - incident.onset_at <= 65
    assert Scenario().prompt().work(20, after=10).incidents() == []


@pytest.mark.parametrize(
    ("source", "name", "cause"),
    [
        ("import absent", "mine", "ModuleNotFoundError: No module named 'absent'"),
        ("raise SystemExit(3)", "mine", "SystemExit: 3"),
        ("it = 5", "mine", "broken:it is not a fleetward.CustomDetector"),
        (detector('pl.col("mood") > 1'), "mine", "has no column 'mood'"),
        (detector(evidence='pl.col("mid_turn")'), "mine", "has no column 'mid_turn'"),
        (detector(kind="crashed"), "mine", "its kind is 'crashed'; use error_loop, loop"),
        (detector("True"), "mine", "`holds` must be a polars expression"),
        (detector(more="hold_s=-1"), "mine", "`hold_s` must be a number"),
        (detector(), "silence", "the name of a built-in"),
        (detector(), "rules alone", "a name is a letter"),
        (detector(), "busy", "a_good 1.0 has one of that name"),
        (detector('pl.col("score")'), "mine", "`holds` gives Float64"),
        (detector('pl.col("score").diff() > 0'), "mine", "it reads other rows"),
        (detector(RAISES), "mine", "ZeroDivisionError"),
    ],
)
def test_a_faulty_one_gives_one_message_and_stops_no_other(install, source, name, cause):
    install("a_good", f"it = {BUSY}", "busy")
    install("broken", source, name)
    [incident] = Scenario().prompt().repeat(12).incidents()
    assert {"busy", "exact_loop"} <= set(incident.detectors)
    [problem] = installed_plugins().problems()
    assert problem.startswith(f"the detector {name!r} of broken 1.0")
    assert cause in problem


@pytest.mark.parametrize("name", [*GROUP_DETECTORS, UNVERIFIED])
def test_the_names_of_other_findings_are_taken_too(install, name):
    install("mine", detector(), name)
    assert installed_plugins().detectors == []


def test_it_is_not_asked_about_an_agent_that_has_ended(install):
    install("mine", detector('pl.col("without_work_s") > 100'), "idle")
    assert Scenario().prompt().work().end().wait(200).prompt().work().incidents() == []


def test_replay_and_evaluate_use_it_and_warn_of_a_broken_one(install):
    install("good", f"it = {BUSY}", "busy")
    install("broken", detector(RAISES), "mine")
    assert "busy" in fleetward_json("replay", EXAMPLE_RUN)[0]["detectors"]
    scores = fleetward_json("evaluate", EXAMPLE_RUN)["detectors"]
    flagged = {row["detector"]: row["flagged"] for row in scores}
    assert (flagged["busy"], flagged["mine"]) == (1, 0)
    [warning] = fleetward("replay", EXAMPLE_RUN).stderr.splitlines()
    assert "'mine' of broken 1.0 failed" in warning


def test_doctor_names_them_and_finds_a_wrong_type_without_any_run(install):
    install("good", f"it = {BUSY}", "busy")
    assert [r.finding for r in doctor.check(Settings())] == ["custom detectors are installed: busy"]
    install("broken", detector('pl.col("client") > 3'), "mine")
    [result] = doctor.check(Settings())
    assert (result.level, "'mine' of broken 1.0" in result.finding) == ("problem", True)


@pytest.mark.integration
def test_the_daemon_uses_it_and_lists_a_broken_one_as_a_problem(install, home):
    from fleetward import Instance

    install("good", f"it = {BUSY}", "busy")
    install("broken", detector(RAISES), "mine")
    with in_process(home, time.time) as (_, client), Instance("agent") as agent, agent.turn("go"):
        for name in ("a", "b"):
            with agent.tool("read", {"path": name}):
                pass
        [incident] = wait_until(client.incidents)
        assert (incident["detectors"], incident["evidence"]) == (["busy"], "busy")
        [problem] = client.about()["problems"]
        assert "'mine' of broken 1.0 failed" in problem
