"""Merges the small row groups that checkpoints leave in the tables that grow slowly.

A checkpoint gives each table's new rows a group and a block of 256 kB, however few they are. DuckDB
would merge those of all tables or of none, and long prompts must not be (see `connection.py`).
"""

from itertools import takewhile

from fleetward_store.database import KEYS, Database

_TABLES = (*KEYS, "changes", "screens")
_SMALL_BELOW = 8192  # rows
_MOST_SMALL = 3  # groups at the end of a table


def merge_small_groups(database: Database) -> bool:
    """Returns whether it rewrote any rows. The next checkpoint then frees their blocks."""
    rewrote = False
    for table in _TABLES:
        if len(_small_groups(database, table)) > _MOST_SMALL:
            _rewrite_end(database, table)
            rewrote = True
    return rewrote


def _small_groups(database: Database, table: str) -> list[int]:
    """The sizes of the groups after the last large one, deleted rows included."""
    with database.cursor() as cursor:  # `read` would shadow the table with its unsaved rows
        sizes = cursor.execute(
            f"""SELECT sum(count) FROM pragma_storage_info('{table}')
                WHERE column_path = '[0]' GROUP BY row_group_id ORDER BY row_group_id DESC"""
        ).fetchall()
    return list(takewhile(lambda size: size < _SMALL_BELOW, (size for (size,) in sizes)))


def _rewrite_end(database: Database, table: str) -> None:
    """Only the end of a table is rewritten, so its rows keep their order."""
    with database.journal_lock, database.transaction() as cursor:
        rows = sum(_small_groups(database, table))
        is_at_end = f"rowid > (SELECT max(rowid) FROM {table}) - {rows}"
        cursor.execute(f"""
            CREATE TEMP TABLE moved AS FROM {table} WHERE {is_at_end};
            DELETE FROM {table} WHERE {is_at_end};
            INSERT INTO {table} FROM moved
        """)
