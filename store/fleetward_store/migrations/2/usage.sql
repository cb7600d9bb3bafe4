ALTER TABLE events ADD COLUMN cache_write_tokens BIGINT;
ALTER TABLE events ADD COLUMN cache_write_1h_tokens BIGINT;
