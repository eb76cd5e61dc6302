-- +goose Up
-- A vendor's probe is set by the environment, so its definition is empty.
CREATE TABLE probes (
    name       TEXT PRIMARY KEY,
    definition TEXT NOT NULL,
    state      TEXT NOT NULL
);

CREATE TABLE snapshots (
    id         TEXT PRIMARY KEY,
    probe      TEXT NOT NULL,
    checked_at BIGINT NOT NULL,
    snapshot   TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX snapshots_by_probe ON snapshots (probe, id);
