CREATE TABLE screens (incident_id BIGINT, screen VARCHAR);
