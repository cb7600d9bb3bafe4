CREATE SEQUENCE change_order;
CREATE TABLE changes (
    type VARCHAR, instance VARCHAR, occurred_at TIMESTAMPTZ, data JSON,
    seq BIGINT DEFAULT nextval('change_order')
);
