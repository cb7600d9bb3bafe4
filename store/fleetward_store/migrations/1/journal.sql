CREATE TABLE states (
    instance VARCHAR, state VARCHAR, activity VARCHAR, progressing BOOLEAN,
    started_at TIMESTAMPTZ, ended_at TIMESTAMPTZ, score DOUBLE, busy_ratio DOUBLE,
    drivers VARCHAR[]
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
