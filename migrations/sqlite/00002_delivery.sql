-- +goose Up
CREATE TABLE plugins (
    id            TEXT PRIMARY KEY,
    base_url      TEXT NOT NULL,
    health_path   TEXT NOT NULL,
    events_path   TEXT NOT NULL,
    events        TEXT NOT NULL,
    secret        TEXT NOT NULL,
    registered_at INTEGER NOT NULL,
    status        TEXT NOT NULL,
    checked_at    INTEGER,
    check_error   TEXT NOT NULL,
    failed_checks INTEGER NOT NULL
);

-- A row stays until it is delivered. A seq is never used twice, because a
-- delivery may end after its row has gone.
CREATE TABLE outbox (
    seq      INTEGER PRIMARY KEY AUTOINCREMENT,
    receiver TEXT NOT NULL,
    event_id TEXT NOT NULL,
    body     TEXT NOT NULL
);
CREATE INDEX outbox_by_receiver ON outbox (receiver, seq);

-- How delivery to each receiver is going. A write that adds to the outbox never
-- touches this table, so such writes do not wait for one another.
CREATE TABLE receivers (
    receiver     TEXT PRIMARY KEY,
    failures     INTEGER NOT NULL DEFAULT 0,
    retry_at     INTEGER,
    last_error   TEXT NOT NULL DEFAULT '',
    delivered_at INTEGER,
    dropped      INTEGER NOT NULL DEFAULT 0
);
