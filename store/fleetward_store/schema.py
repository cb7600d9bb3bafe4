"""The store's schema. A released migration is never edited; a change is a new one at the end."""

# No table has a key or an index: they make inserts ten times slower and the file five times larger.
_VERSION_1 = """
CREATE TABLE spans (
    id BIGINT, started_at TIMESTAMPTZ, occurred_at TIMESTAMPTZ, received_at TIMESTAMPTZ,
    service VARCHAR, scope VARCHAR, name VARCHAR, trace_id VARCHAR, span_id VARCHAR,
    parent_span_id VARCHAR, kind INTEGER, status_code INTEGER, status_message VARCHAR,
    attributes JSON, resource JSON, events JSON, links JSON
);
CREATE TABLE logs (
    id BIGINT, occurred_at TIMESTAMPTZ, received_at TIMESTAMPTZ,
    service VARCHAR, scope VARCHAR, name VARCHAR, trace_id VARCHAR, span_id VARCHAR,
    severity INTEGER, body JSON, attributes JSON, resource JSON
);
CREATE TABLE metrics (
    id BIGINT, started_at TIMESTAMPTZ, occurred_at TIMESTAMPTZ, received_at TIMESTAMPTZ,
    service VARCHAR, scope VARCHAR, name VARCHAR, type VARCHAR, unit VARCHAR,
    temporality INTEGER, value DOUBLE, count BIGINT, distribution JSON,
    attributes JSON, resource JSON
);
CREATE SEQUENCE event_order;
CREATE TABLE events (
    id BIGINT, instance VARCHAR, kind VARCHAR, origin VARCHAR,
    started_at TIMESTAMPTZ, occurred_at TIMESTAMPTZ, received_at TIMESTAMPTZ,
    client VARCHAR, conversation VARCHAR, subagent VARCHAR, phase VARCHAR, name VARCHAR,
    ok BOOLEAN, status_code INTEGER, detail VARCHAR, deliberate_wait BOOLEAN,
    call_exact BIGINT, call_shape BIGINT, result_exact BIGINT, result_shape BIGINT,
    input_tokens BIGINT, output_tokens BIGINT, cost_usd DOUBLE,
    seq BIGINT DEFAULT nextval('event_order')
);
CREATE TABLE states (
    instance VARCHAR, state VARCHAR, activity VARCHAR, progressing BOOLEAN,
    started_at TIMESTAMPTZ, ended_at TIMESTAMPTZ, score DOUBLE, busy_ratio DOUBLE
);
CREATE TABLE incidents (
    id BIGINT, instance VARCHAR, kind VARCHAR, detectors VARCHAR[], evidence VARCHAR,
    confidence DOUBLE, onset_at TIMESTAMPTZ, detected_at TIMESTAMPTZ, held_at TIMESTAMPTZ,
    closed_at TIMESTAMPTZ, outcome VARCHAR, verdict VARCHAR
);
CREATE TABLE decisions (
    id BIGINT, incident_id BIGINT, instance VARCHAR, action VARCHAR, status VARCHAR,
    rationale VARCHAR, priority INTEGER, confidence DOUBLE, message VARCHAR, guard VARCHAR,
    result VARCHAR, created_at TIMESTAMPTZ, answered_at TIMESTAMPTZ, acted_at TIMESTAMPTZ
);
"""

MIGRATIONS = (_VERSION_1,)
