"""Costs are list prices at the time of the call, unless the user has their own."""

import json
from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price

from fleetward_collector.importing.files import read_batches
from fleetward_collector.prices import Prices
from fleetward_core.events import EventKind, Origin, TelemetryEvent

JUNE = datetime(2026, 6, 1, tzinfo=UTC)


def completed(home, model, at=JUNE, **fields):
    times = dict.fromkeys(("occurred_at", "received_at"), at.timestamp())
    call = TelemetryEvent(
        id=1,
        instance="a",
        kind=EventKind.MODEL_CALL,
        origin=Origin.IMPORT,
        name=model,
        **times,
        **fields,
    )
    Prices(home).complete(call)
    return call


@pytest.mark.parametrize(
    "model", ["claude-opus-4-6", "claude-sonnet-4-5", "gpt-5.4", "gemini-2.5-pro", "deepseek-chat"]
)
def test_the_cost_is_the_librarys_for_each_date_hour_and_length(home, model):
    for at in (JUNE.replace(month=2), JUNE, JUNE.replace(month=12, hour=9)):
        for tokens in (50_000, 200_000, 200_001, 300_000):
            both = {"input_tokens": tokens, "output_tokens": 700}
            both |= {"cache_write_tokens": 9000, "cache_write_1h_tokens": 4000}
            listed = calc_price(
                Usage(**both, cache_read_tokens=30_000), model, genai_request_timestamp=at
            )
            call = completed(home, model, at, **both, cached_tokens=30_000)
            assert call.cost_usd == pytest.approx(float(listed.total_price))


@pytest.mark.parametrize(
    ("model", "cost"),
    [
        ("anthropic/claude-sonnet-4.5", 0.003),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", 0.003),
        ("claude-opus-4-6[1m]", 0.005),
        ("openai/gpt-4o", 0.0025),
        ("models/gemini-2.5-pro", 0.00125),
        ("gemini-3-pro", 0.002),
        ("my-own-model", None),
    ],
)
def test_a_model_is_found_under_its_common_names(home, model, cost):
    assert completed(home, model, input_tokens=1000).cost_usd == pytest.approx(cost)


def test_the_users_price_wins_over_the_list_and_the_clients_cost_over_both(home):
    home.create()
    (home.path / "prices.toml").write_text("gpt-4o = { input = 1, output = 0, cache_write = 3 }")
    usage = {"input_tokens": 1000, "cache_write_tokens": 500}
    assert completed(home, "gpt-4o", **usage).cost_usd == 0.002
    assert completed(home, "gpt-4o", **usage, cost_usd=7.0).cost_usd == 7


@pytest.mark.parametrize(
    ("tokens", "told", "window"), [(9, None, 200_000), (9, 50, 50), (200_001, None, None)]
)
def test_a_missing_context_window_is_the_listed_one_if_the_input_fits(home, tokens, told, window):
    assert completed(home, "claude-haiku-4-5", input_tokens=tokens, amount=told).amount == window


def test_claudes_cache_writes_and_advisor_are_counted_once(tmp_path):
    usage = {
        "input_tokens": 0,
        "cache_creation_input_tokens": 100_000,
        "cache_creation": {"ephemeral_1h_input_tokens": 100_000},
        "iterations": [
            {"type": "message", "input_tokens": 5},
            {"type": "advisor_message", "model": "claude-opus-4-7", "input_tokens": 80_000},
        ],
    }
    message = {"id": "m", "model": "claude-sonnet-4-6", "content": [], "usage": usage}
    row = {"type": "assistant", "sessionId": "s", "timestamp": JUNE.isoformat(), "message": message}
    (file := tmp_path / "s.jsonl").write_text(f"{json.dumps(row)}\n" * 2)
    events = [event for _, batch in read_batches([file], []) for event in batch.events]
    assert [(e.name, e.cost_usd, e.phase) for e in events] == [
        ("claude-opus-4-7", 0.4, None),
        ("claude-sonnet-4-6", 0.6, "unknown"),
    ]
