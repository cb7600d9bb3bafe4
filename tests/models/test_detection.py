"""Stories, and the incidents that they should and should not give, with default thresholds."""

import pytest

from fleetward_analytics.features import compute_features
from fleetward_analytics.frames import events_frame
from fleetward_analytics.snapshots import record_at
from fleetward_core.events import IN_CHAT, EventKind, Origin, Phase
from fleetward_core.settings import DetectSettings, Settings
from fleetward_models.assess import assess_instances, with_peers
from fleetward_models.detectors import DETECTORS
from fleetward_models.forests.shipped import shipped_model
from tests.support.scenario import START, Scenario, in_pane, incidents_of


def features_at(scenario, *times):
    recording = record_at(events_frame(scenario.events), times, Settings())
    return shipped_model().score(with_peers(compute_features(recording), Settings()))


def assessment(scenario):
    [seen] = assess_instances(features_at(scenario, scenario.now), DetectSettings())
    return seen


def test_a_silent_model_in_a_pane_is_stuck_within_two_minutes():
    [incident] = in_pane().work().wait(200).incidents()
    assert (incident.kind, incident.onset_at) == ("stuck", START + 6)
    assert 100 < incident.detected_at - incident.onset_at <= 105
    assert "waiting for the model" in incident.evidence


def test_with_only_finished_spans_the_limit_is_five_minutes():
    assert Scenario().work().wait(290).kinds() == []
    assert Scenario().work().wait(310).kinds() == ["stuck"]


def test_a_usually_slow_model_is_given_longer():
    assert in_pane().work(12, after=80).wait(200).kinds() == []
    assert in_pane().work(12, after=80).wait(260).kinds() == ["stuck"]


def test_a_silent_build_that_uses_the_processor_is_left_alone():
    scenario = in_pane().work(12).pane("working", phase=Phase.TOOL)
    assert scenario.every(20, 60, EventKind.TOOL_BUSY).kinds() == []


def test_a_tool_that_does_nothing_is_stuck():
    [incident] = in_pane().work().pane("working", phase=Phase.TOOL).wait(320).incidents()
    assert "waiting for a tool" in incident.evidence


def test_a_deliberate_wait_has_a_long_but_finite_allowance():
    scenario = in_pane().work(12).pane("working", phase=Phase.TOOL, deliberate_wait=True)
    assert scenario.wait(1700).kinds() == []
    assert scenario.wait(200).kinds() == ["stuck"]


def test_polling_a_job_is_no_loop_until_its_allowance_is_spent():
    scenario = in_pane().work()
    assert scenario.repeat(50, "sleep 30; gh run view", "in progress", after=30).kinds() == []
    assert scenario.repeat(15, "sleep 30; gh run view", "in progress", after=30).kinds() == ["loop"]


def test_a_streaming_answer_is_left_alone_up_to_the_ceiling():
    scenario = in_pane().work(12)
    assert scenario.every(10, 170, EventKind.STREAMING).kinds() == []
    assert scenario.every(10, 20, EventKind.STREAMING).kinds() == ["stuck"]


@pytest.mark.parametrize("activity", ["compacting", "retrying"])
def test_a_named_cause_has_a_deadline_of_its_own(activity):
    scenario = in_pane().work(12).pane(activity)
    assert scenario.wait(580).kinds() == []
    assert scenario.wait(40).kinds() == ["stuck"]


def test_a_rate_limit_is_not_a_hang():
    scenario = in_pane().work(12).pane("retrying", status_code=429)
    assert scenario.wait(2000).kinds() == ["rate_limited"]


def test_one_call_and_result_five_times_is_a_loop():
    assert Scenario().work().repeat(4).wait(10).kinds() == []
    [incident] = Scenario().work().repeat(5).wait(10).incidents()
    assert incident.kind == "loop"
    assert "same `bash` call and result 5 times" in incident.evidence


def test_a_cycle_of_calls_is_a_loop():
    scenario = Scenario()
    for _ in range(6):
        scenario.call("git status", "clean").call("git diff", "nothing")
    assert "cycle of 2" in scenario.incidents()[0].evidence


def test_calls_that_differ_only_in_a_counter_or_a_time_are_a_loop():
    scenario = Scenario()
    for number in range(20):
        scenario.call(
            f"./try --attempt {number + 100}", f"attempt {number + 100} at 10:00:{number:02}"
        )
    [incident] = scenario.incidents()
    assert incident.detectors[0] == "near_loop"


def test_paging_through_a_file_is_not_a_loop():
    scenario = Scenario()
    for page in range(40):
        scenario.call(f"sed -n {page * 50},+50p big.py", f"def function_{'x' * page}(): ...")
    assert scenario.kinds() == []


def test_calls_whose_content_is_hidden_are_not_a_loop():
    scenario = Scenario()
    for _ in range(60):
        scenario.wait(2).add(EventKind.TOOL_CALL, name="Bash", phase=Phase.MODEL, ok=True)
    assert scenario.kinds() == []


def test_one_failure_again_and_again_is_an_error_loop():
    assert Scenario().work().repeat(4, "make", "no such target", ok=False).wait(5).kinds() == [
        "error_loop"
    ]


def test_many_different_failures_are_ordinary_work():
    scenario = Scenario()
    for attempt in range(60):
        scenario.work(1).call("pytest", f"test_{'x' * attempt} failed", ok=False)
    assert scenario.kinds() == []


def test_an_odd_new_call_does_not_hide_a_loop():
    scenario = in_pane().work(20)
    for _ in range(12):
        scenario.work(1)
        for command in ("ls", "pwd", "id", "date", "env", "df", "ps"):
            scenario.call(command, f"{command} says the same as ever")
    [incident] = scenario.incidents()
    assert (incident.kind, incident.detectors[0]) == ("loop", "mostly_repeats")


def test_a_dialog_needs_input_and_is_never_stuck():
    [incident] = in_pane().work().pane("dialog", detail="Proceed?").wait(2000).incidents()
    assert (incident.kind, incident.evidence) == ("needs_input", "a dialog asks: Proceed?")


def test_the_clock_starts_again_when_a_dialog_is_answered():
    scenario = in_pane().work().pane("dialog").wait(500).pane("working").wait(60).work().wait(5)
    assert [(i.kind, i.outcome) for i in scenario.incidents()] == [("needs_input", "resolved")]


def test_a_turn_lost_to_a_bad_key_needs_a_person():
    [incident] = (
        in_pane().pane("at_prompt", detail="API Error: 401", status_code=401).wait(30).incidents()
    )
    assert (incident.kind, "401" in incident.evidence) == ("needs_input", True)


@pytest.mark.parametrize(("clean", "kinds"), [(False, ["crashed"]), (True, [])])
def test_only_an_unclean_exit_is_a_crash(clean, kinds):
    assert in_pane().work().pane("exited", ok=clean).wait(20).kinds() == kinds


def test_a_finished_agent_waits_without_an_incident():
    scenario = in_pane().work().pane("at_prompt").wait(3000)
    assert (scenario.kinds(), assessment(scenario).state) == ([], "waiting")


def test_an_unrecognised_screen_alone_is_unknown_and_no_incident():
    scenario = Scenario().pane("unknown").wait(2000)
    assert (scenario.kinds(), assessment(scenario).state) == ([], "unknown")


def test_telemetry_still_detects_under_an_unrecognised_screen():
    assert Scenario().pane("unknown").work().repeat(8).kinds() == ["loop"]


def test_a_run_that_ends_in_its_loop_is_finished_not_resolved():
    [incident] = Scenario().repeat(9).end().incidents()
    assert incident.outcome == "finished"


def test_a_run_that_is_never_heard_of_again_is_abandoned():
    [incident] = Scenario().work().wait(9000).work().incidents()
    assert (incident.kind, incident.outcome) == ("stuck", "abandoned")


@pytest.mark.parametrize("error_s", [-3600, 3600])
def test_a_senders_wrong_clock_changes_nothing(error_s):
    scenario = Scenario().work(10).wait(330)
    expected = scenario.incidents()
    for event in scenario.events:
        event.occurred_at += error_s
        event.started_at = event.started_at and event.started_at + error_s
    assert scenario.incidents() == expected != []


def test_a_pane_with_no_telemetry_is_mended_by_a_new_tool_line():
    scenario = Scenario().pane("working").wait(150).add(EventKind.TOOL_OUTPUT, Origin.PANE).wait(5)
    assert [(i.kind, i.outcome) for i in scenario.incidents()] == [("stuck", "resolved")]


def test_thresholds_are_settings():
    assert Scenario().repeat(3).wait(5).kinds(Settings(detect=DetectSettings(loop_repeats=3))) == [
        "loop"
    ]


def test_the_busy_ratio_is_the_share_of_the_window_spent_in_turns():
    scenario = in_pane().work(50).pane("at_prompt").wait(100)
    assert assessment(scenario).busy_ratio == pytest.approx(0.5)


def test_no_feature_depends_on_what_came_later():
    scenario = in_pane().work(15).repeat(6)
    now, before = scenario.now, features_at(scenario, scenario.now)
    scenario.wait(1).work(30, after=20).pane("dialog").wait(500).end()
    assert features_at(scenario, now).equals(before)


@pytest.mark.parametrize("detector", DETECTORS)
def test_no_detector_holds_at_any_moment_of_sound_work(detector):
    scenario = in_pane().work(40).pane("at_prompt").wait(400).pane("working").prompt().work(40)
    scored = features_at(scenario, *(event.received_at for event in scenario.events))
    assert len(scored) > 100
    assert scored.filter(detector(DetectSettings()).holds).is_empty()


RULES_ALONE = Settings(detect=DetectSettings(false_alarm_rate=0))


def test_the_forest_finds_a_slow_down_first_and_names_the_feature():
    [incident] = in_pane().work(30).work(15, after=20).incidents()
    assert (incident.kind, incident.detectors) == ("degraded", ["forest"])
    assert "answers take 10.0 times as long as usual" in incident.evidence


def test_ten_minutes_at_a_third_of_the_usual_progress_is_degraded():
    scenario = in_pane().work(30, after=10)
    assert scenario.work(12, after=32).kinds(RULES_ALONE) == []
    [incident] = scenario.work(12, after=32).incidents(RULES_ALONE)
    assert (incident.kind, incident.detectors) == ("degraded", ["slow_progress"])


def test_fewer_but_longer_answers_are_not_degraded():
    assert in_pane().work(30).work(20, after=60, tokens=6000).kinds() == []


def test_steady_calls_with_little_output_are_degraded():
    scenario = in_pane().work(30, after=20, tokens=2000).work(35, after=20, tokens=10)
    assert scenario.incidents(RULES_ALONE)[0].detectors == ["low_output"]


def test_talk_with_no_tool_call_where_calls_are_usual_is_degraded():
    scenario = in_pane().work(40, after=30)
    for _ in range(24):
        scenario.wait(30).add(EventKind.MODEL_CALL, phase=Phase.MODEL, ok=True, output_tokens=100)
    assert "no_tools" in scenario.incidents()[0].detectors


def test_getting_faster_is_no_anomaly():
    assert in_pane().work(30, after=30).work(200, after=1).kinds() == []


def test_a_turn_that_ends_in_a_question_needs_input_until_it_is_answered():
    scenario = in_pane().work().pane("at_prompt").add(EventKind.QUESTION, detail="Which database?")
    [incident] = scenario.wait(600).pane("working").prompt().work().wait(5).incidents()
    assert (incident.evidence, incident.outcome) == ("it asks: Which database?", "resolved")


def test_a_question_stands_though_its_turn_was_first_seen_on_screen_just_after_it():
    scenario = in_pane().pane("at_prompt").wait(30).prompt().add(EventKind.QUESTION)
    scenario.wait(0.02).pane("working").wait(2).pane("at_prompt")
    assert scenario.wait(60).kinds() == ["needs_input"]


def test_outside_tmux_a_question_in_a_chat_waits_for_the_person_who_may_be_there():
    def asked(name=IN_CHAT):
        return Scenario().prompt().work().add(EventKind.QUESTION, name=name, phase=Phase.PROMPT)

    assert asked().wait(280).kinds() == []
    assert asked().wait(320).kinds() == asked(name=None).wait(20).kinds() == ["needs_input"]
    assert asked().wait(60).add(EventKind.TURN_ENDED, phase=Phase.ENDED).wait(600).kinds() == []


def test_a_clients_own_loop_report_counts_unless_it_asks_a_person():
    def reported():
        return in_pane().work().wait(1).add(EventKind.LOOP_REPORTED)

    assert reported().wait(20).kinds() == ["loop"]
    assert reported().wait(1).pane("dialog").wait(20).kinds() == ["needs_input"]


@pytest.mark.parametrize("limit", [{"max_cost_usd": 0.1}, {"max_tokens": 11_500}])
def test_work_past_a_limit_is_overspend(limit):
    settings, scenario = Settings(detect=DetectSettings(**limit)), in_pane()
    assert scenario.work(9).wait(5).kinds(settings) == []
    assert scenario.work(2).wait(5).kinds(settings) == ["overspend"]


def test_a_pattern_gives_its_instances_thresholds_of_their_own():
    settings = Settings(instances=[{"match": "slow-*", "detect": {"stuck_in_pane_s": 900}}])
    scenarios = [in_pane(instance=name).work().wait(500) for name in ("slow-1", "quick-1")]
    assert [incident.instance for incident in incidents_of(scenarios, settings)] == ["quick-1"]


def test_only_a_compaction_in_mid_task_leaves_a_turn_lost():
    def after_compacting(scenario):
        return scenario.pane("compacting").wait(200).pane("at_prompt").wait(20).incidents()

    assert after_compacting(in_pane().work().pane("at_prompt").wait(9)) == []
    assert after_compacting(in_pane().work())[0].detectors == ["lost_turn"]


def test_checkpoints_are_progress_and_a_blocked_one_needs_a_person():
    scenario = Scenario().work()
    for _ in range(10):
        scenario.wait(200).add(EventKind.CHECKPOINT, name="progress")
    scenario.wait(1).add(EventKind.CHECKPOINT, name="blocked", detail="Which key?").wait(900)
    assert [incident.evidence for incident in scenario.incidents()] == ["it asks: Which key?"]


def test_one_record_from_the_future_does_not_backdate_the_rest():
    scenario = Scenario().work().wait(1)
    scenario.add(EventKind.STREAMING).add(EventKind.MODEL_CALL, occurred_at=scenario.now + 3600)
    assert scenario.work(20).wait(60).kinds() == []


def test_an_error_loop_is_over_as_soon_as_its_call_succeeds():
    scenario = Scenario().repeat(4, "make", ok=False)
    assert "error_loop" in [finding.kind for finding in assessment(scenario).findings]
    assert assessment(scenario.call("make", "built")).findings == ()


def test_a_conversation_that_is_resumed_the_next_day_was_not_stuck():
    assert Scenario().work().wait(86_400).prompt().work().kinds() == []
    assert Scenario().work().wait(900).prompt().work().kinds() == ["stuck"]


def test_our_blindness_does_not_turn_a_termination_into_a_crash():
    scenario = in_pane().work().wait(1).add(EventKind.DELIVERY, name="terminate loop")
    assert scenario.pane("exited", ok=False).wait(60).add(EventKind.BLIND).wait(60).kinds() == []


def test_a_looping_call_that_fails_in_another_way_has_not_recovered():
    scenario = Scenario().repeat(6, "make", ok=False, after=5).add(EventKind.NUDGE)
    scenario.call("make", "cancelled", ok=False).wait(20).repeat(6, "make", ok=False, after=5)
    assert [incident.outcome for incident in scenario.incidents()] == [None]
