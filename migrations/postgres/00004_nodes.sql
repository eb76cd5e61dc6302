-- Only a cluster has these tables. Their times are by the database's clock,
-- which is the one that all nodes share.

-- +goose Up
CREATE TABLE nodes (
    id          TEXT PRIMARY KEY,
    capacity    BIGINT NOT NULL DEFAULT 0,
    awake_since TIMESTAMPTZ NOT NULL DEFAULT now(),
    expires_at  TIMESTAMPTZ NOT NULL
);

-- Its one row names the node that probes, delivers, reminds and prunes.
CREATE TABLE chores (
    sole BOOLEAN PRIMARY KEY DEFAULT true CHECK (sole),
    node TEXT NOT NULL REFERENCES nodes ON DELETE CASCADE
);
