"""DuckDB: the schema, the single writer and the queries."""
