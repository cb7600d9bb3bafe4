CREATE SEQUENCE event_order;
CREATE TABLE events (
    id BIGINT, instance VARCHAR, kind VARCHAR, origin VARCHAR,
    started_at TIMESTAMPTZ, occurred_at TIMESTAMPTZ, received_at TIMESTAMPTZ,
    client VARCHAR, conversation VARCHAR, subagent VARCHAR, role VARCHAR, task_type VARCHAR,
    project VARCHAR, host VARCHAR, phase VARCHAR, name VARCHAR,
    ok BOOLEAN, status_code INTEGER, detail VARCHAR, deliberate_wait BOOLEAN, amount BIGINT,
    call_exact BIGINT, call_shape BIGINT, result_exact BIGINT, result_shape BIGINT,
    output_size BIGINT, input_tokens BIGINT, cached_tokens BIGINT, output_tokens BIGINT,
    cost_usd DOUBLE, cost_estimated BOOLEAN,
    seq BIGINT DEFAULT nextval('event_order')
);
