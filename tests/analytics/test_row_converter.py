from hypothesis import given, settings
from hypothesis import strategies as st

from fleetward_analytics.frames import RowConverter

TYPES = {"name": str, "count": int}
ROWS = [(f"a name that is not short {n}", n if n % 3 else None) for n in range(6)]


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(st.lists(st.lists(st.tuples(st.sampled_from(ROWS), st.booleans())), max_size=5))
def test_each_frame_has_its_own_rows_whichever_came_before(calls):
    converter = RowConverter(TYPES)
    for chosen in calls:
        rows = [row if is_kept else (row[0], 7) for row, is_kept in chosen]
        assert converter.frame_of(rows).rows() == rows
