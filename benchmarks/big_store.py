"""Fills a store with a day of a large simulated fleet, by SQL because OTLP would be too slow."""

from fleetward_store.database import Database

DAY_S = 86_400
STATES_EACH = 300
INCIDENTS_EACH = 5
SPANS_SHARE = 0.2

_EVENTS = """
    INSERT INTO events BY NAME
    SELECT i AS id, instance, instance AS conversation, 'unbound' AS origin, 'bench' AS client,
        CASE WHEN is_call THEN 'tool_call' ELSE 'model_call' END AS kind,
        CASE WHEN is_call THEN 'model' ELSE 'tool' END AS phase,
        CASE WHEN is_call THEN 'shell' ELSE 'model-1' END AS name,
        'project-' || n % 12 AS project, 'host-' || n % 4 AS host,
        'Task of kind ' || n % 40 AS task_type,
        CASE WHEN n % 50 = 0 AND step % 9 = 0 THEN 'reviewer' END AS subagent,
        to_timestamp(t - 2 - hash(i) % 9) AS started_at, to_timestamp(t) AS occurred_at,
        to_timestamp(t) AS received_at, hash(i, 1) % 20 > 0 OR NOT is_call AS ok,
        false AS deliberate_wait, false AS cost_estimated,
        print AS call_exact, print AS call_shape, print AS result_exact, print AS result_shape,
        CASE WHEN NOT is_call THEN 3000 + hash(i) % 4000 END AS input_tokens,
        CASE WHEN NOT is_call THEN 100 + hash(i) % 300 END AS output_tokens,
        CASE WHEN NOT is_call THEN (1 + hash(i) % 100) / 1e4 END AS cost_usd
    FROM (
        SELECT i, i % $instances AS n, i // $instances AS step, step % 2 = 1 AS is_call,
            printf('agent-%04d', n) AS instance, $start + i * $gap_s AS t,
            CASE WHEN is_call THEN (hash(i, 2) >> 1)::BIGINT END AS print
        FROM range($events) AS numbers(i)
    )
"""
_SPANS = """
    INSERT INTO spans BY NAME
    SELECT id, started_at, occurred_at, received_at, client AS service, kind || ' ' || name AS name,
        md5(instance) AS trace_id, printf('%016x', id) AS span_id, 'ffff' AS parent_span_id,
        CASE WHEN ok THEN 1 ELSE 2 END AS status_code, {'service.name': client}::JSON AS resource,
        {'gen_ai.conversation.id': instance,
         'gen_ai.tool.call.result': repeat(md5(id::TEXT), 8)}::JSON
            AS attributes
    FROM events WHERE id >= $first
"""
_STATES = """
    INSERT INTO states BY NAME
    SELECT printf('agent-%04d', i % $instances) AS instance, 'working' AS activity,
        CASE hash(i) % 60 WHEN 0 THEN 'looping' WHEN 1 THEN 'blocked' WHEN 2 THEN 'waiting'
            WHEN 3 THEN 'healthy' ELSE 'active' END AS state,
        state = 'active' AS progressing, 0.3 + hash(i) % 30 / 100 AS score, 0.9 AS busy_ratio,
        []::VARCHAR[] AS drivers, to_timestamp($start + i // $instances * $length_s) AS started_at,
        to_timestamp($start + (i // $instances + 1) * $length_s) AS ended_at
    FROM range($rows) AS numbers(i)
"""
_INCIDENTS = """
    INSERT INTO incidents BY NAME
    SELECT i + 1 AS id, printf('agent-%04d', hash(i) % $instances) AS instance,
        ['loop', 'stuck', 'error_loop', 'needs_input', 'crashed'][1 + i % 5] AS kind,
        [kind] AS detectors, 'simulated evidence of ' || kind AS evidence, 0.9 AS confidence,
        to_timestamp($start + i * $gap_s) AS onset_at,
        onset_at + to_seconds(10 + hash(i) % 150) AS detected_at, detected_at AS held_at,
        detected_at + to_seconds(5 + hash(i, 1) % 200) AS closed_at, 'resolved' AS outcome,
        CASE WHEN i % 200 = 0 THEN 'wrong' WHEN i % 7 = 0 THEN 'right' END AS verdict,
        false AS imported
    FROM range($rows) AS numbers(i)
"""
_DECISIONS = """
    INSERT INTO decisions BY NAME
    SELECT id, id AS incident_id, instance, 'bench' AS client, kind AS ladder, evidence AS trigger,
        'interrupt' AS action, 'confirmed' AS status, 'step 1' AS rationale, 2 AS priority,
        0.9 AS confidence, []::VARCHAR[] AS guards, repeat(md5(id::TEXT) || chr(10), 60) AS screen,
        id % 9 > 0 AS worked, detected_at AS created_at, detected_at AS acted_at
    FROM incidents
"""


def fill(database: Database, instances: int, events: int, now: float) -> None:
    day = {"instances": instances, "start": now - DAY_S}
    states, incidents = instances * STATES_EACH, instances * INCIDENTS_EACH
    with database.cursor() as cursor:
        cursor.execute(_EVENTS, day | {"events": events, "gap_s": DAY_S / events})
        cursor.execute(_SPANS, {"first": events * (1 - SPANS_SHARE)})
        cursor.execute(_STATES, day | {"rows": states, "length_s": DAY_S / STATES_EACH})
        cursor.execute(_INCIDENTS, day | {"rows": incidents, "gap_s": (DAY_S - 600) / incidents})
        cursor.execute(_DECISIONS)
        cursor.execute("CHECKPOINT")
