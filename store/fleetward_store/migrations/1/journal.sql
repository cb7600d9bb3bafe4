CREATE TABLE states (
    instance VARCHAR, state VARCHAR, activity VARCHAR, progressing BOOLEAN,
    started_at TIMESTAMPTZ, ended_at TIMESTAMPTZ, score DOUBLE, busy_ratio DOUBLE,
    drivers VARCHAR[]
);
CREATE TABLE incidents (
    id BIGINT, instance VARCHAR, kind VARCHAR, detectors VARCHAR[], evidence VARCHAR,
    confidence DOUBLE, onset_at TIMESTAMPTZ, detected_at TIMESTAMPTZ, held_at TIMESTAMPTZ,
    closed_at TIMESTAMPTZ, outcome VARCHAR, verdict VARCHAR, acknowledged_at TIMESTAMPTZ,
    imported BOOLEAN, host VARCHAR, host_id BIGINT
);
CREATE TABLE decisions (
    id BIGINT, incident_id BIGINT, instance VARCHAR, client VARCHAR, ladder VARCHAR,
    action VARCHAR, status VARCHAR, trigger VARCHAR, rationale VARCHAR, priority INTEGER,
    confidence DOUBLE, advice VARCHAR, message VARCHAR, guard VARCHAR, guards VARCHAR[],
    result VARCHAR, screen VARCHAR, worked BOOLEAN, command VARCHAR, peer VARCHAR, items BIGINT,
    created_at TIMESTAMPTZ, answered_at TIMESTAMPTZ, acted_at TIMESTAMPTZ
);
CREATE TABLE steers (instance VARCHAR, mode VARCHAR, paused BOOLEAN);
