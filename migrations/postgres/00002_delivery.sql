-- +goose Up
CREATE TABLE plugins (
    id     TEXT COLLATE "C" PRIMARY KEY,
    status TEXT NOT NULL,
    events TEXT NOT NULL
);

CREATE TABLE outbox (
    seq      BIGSERIAL PRIMARY KEY,
    receiver TEXT NOT NULL,
    event_id TEXT NOT NULL,
    body     TEXT NOT NULL
);
CREATE INDEX outbox_by_receiver ON outbox (receiver, seq);
