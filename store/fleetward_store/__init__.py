"""The DuckDB store: its schema, the single writer, the queries, retention and export."""
