-- No table has a key or an index: they make inserts ten times slower and the file five times larger.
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
    temporality INTEGER, monotonic BOOLEAN, value DOUBLE, count BIGINT, distribution JSON,
    attributes JSON, resource JSON
);
