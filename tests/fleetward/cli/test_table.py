"""Tables in terminals of any width."""

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from fleetward.cli.table import lines

ROWS = [
    {"Instance": "the night shift", "State": "stuck", "Tokens in": "12,345,678", "Cost": "$1.25"},
    {"Instance": "日本語", "State": "active", "Tokens in": "-", "Cost": "-"},
]


def shown(width):
    return list(lines(ROWS, width, coloured=False, spare=["Tokens in"]))


def test_words_wrap_then_spare_columns_go_and_no_figure_is_ever_broken():
    assert shown(None) == [
        "Instance         State   Tokens in   Cost",
        "the night shift  stuck   12,345,678  $1.25",
        "日本語           active  -           -",
    ]
    assert shown(36)[1:3] == ["the night  stuck   12,345,678  $1.25", "shift"]
    assert shown(34)[1::2] == ["the night shift  stuck   $1.25", "Too narrow for: Tokens in"]
    assert shown(22)[2:6] == ["State: stuck", "Tokens in: 12,345,678", "Cost: $1.25", ""]


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.text("ab 日\x1b\n", max_size=60), min_size=1, max_size=6), st.integers(2, 90))
def test_any_text_fits_and_stays_inert(cells, width):
    row = {str(number): cell for number, cell in enumerate(cells)}
    laid_out = list(lines([row], width, coloured=False))
    assert all(cell_len(line) <= width and line.isprintable() for line in laid_out)
    assert [("".join(laid_out)).count(letter) for letter in "ab日"] == [
        "".join(cells).count(letter) for letter in "ab日"
    ]
