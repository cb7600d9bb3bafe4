-- No table has a key or an index: they make inserts ten times slower and the file five times larger.
-- Columns that can be long name their compression. Left to choose, DuckDB may take one with which a
-- checkpoint of such text lasts many seconds, and every write waits for it.
CREATE TABLE spans (
    id BIGINT, started_at TIMESTAMPTZ, occurred_at TIMESTAMPTZ, received_at TIMESTAMPTZ,
    service VARCHAR, scope VARCHAR, name VARCHAR, trace_id VARCHAR, span_id VARCHAR,
    parent_span_id VARCHAR, kind INTEGER, status_code INTEGER, status_message VARCHAR,
    attributes JSON USING COMPRESSION zstd, resource JSON,
    events JSON USING COMPRESSION zstd, links JSON
);
CREATE TABLE logs (
    id BIGINT, occurred_at TIMESTAMPTZ, received_at TIMESTAMPTZ,
    service VARCHAR, scope VARCHAR, name VARCHAR, trace_id VARCHAR, span_id VARCHAR,
    severity INTEGER, body JSON USING COMPRESSION zstd,
    attributes JSON USING COMPRESSION zstd, resource JSON
);
CREATE TABLE metrics (
    id BIGINT, started_at TIMESTAMPTZ, occurred_at TIMESTAMPTZ, received_at TIMESTAMPTZ,
    service VARCHAR, scope VARCHAR, name VARCHAR, type VARCHAR, unit VARCHAR,
    temporality INTEGER, monotonic BOOLEAN, value DOUBLE, count BIGINT, distribution JSON,
    attributes JSON, resource JSON
);
