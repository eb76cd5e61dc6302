-- +goose Up
-- A vendor's probe is set by the environment, so its definition is empty.
CREATE TABLE probes (
    name       TEXT COLLATE "C" PRIMARY KEY,
    definition TEXT NOT NULL,
    state      TEXT NOT NULL
);

CREATE TABLE snapshots (
    id         TEXT COLLATE "C" PRIMARY KEY,
    probe      TEXT COLLATE "C" NOT NULL,
    checked_at BIGINT NOT NULL,
    snapshot   TEXT NOT NULL
);
CREATE INDEX snapshots_by_probe ON snapshots (probe, id);
