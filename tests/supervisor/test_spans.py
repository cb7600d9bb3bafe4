from fleetward_core.incidents import Decision
from fleetward_core.vocabulary import Action, DecisionStatus
from fleetward_supervisor.spans import DecisionSpans


def test_no_opentelemetry_variable_switches_decision_spans_off(monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    about = {"id": 1, "incident_id": 1, "instance": "api", "ladder": "stuck", "created_at": 5}
    why = {"trigger": "silence", "rationale": "no remedy", "priority": 2, "confidence": 1}
    decision = Decision(action=Action.ESCALATE, status=DecisionStatus.SENT, **about, **why)
    [span] = DecisionSpans().of([decision], 7).spans
    assert (span.name, span.started_at, span.occurred_at) == ("fleetward.decision escalate", 5, 7)
    assert span.attributes["fleetward.decision.status"] == "sent"
    assert (span.scope, span.service) == ("fleetward_supervisor.spans", "fleetward")
