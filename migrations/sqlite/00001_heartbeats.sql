-- Times are Unix milliseconds. Money is in billionths of a dollar. Ids are
-- UUIDv7, so their order is their age.

-- +goose Up
CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE workspaces (
    id          TEXT PRIMARY KEY,
    title       TEXT NOT NULL,
    settings    TEXT NOT NULL,
    config      TEXT NOT NULL,
    memory      TEXT NOT NULL,
    hook_secret TEXT NOT NULL DEFAULT ''
);

-- The schedule. It is apart from the config because every beat rewrites it.
CREATE TABLE pulses (
    workspace_id TEXT PRIMARY KEY,
    rev          BIGINT NOT NULL,
    next_fire_at BIGINT,
    look_at      BIGINT,
    claim        TEXT NOT NULL,
    node         TEXT NOT NULL,
    run_id       TEXT NOT NULL,
    notes        TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX pulses_due ON pulses (look_at) WHERE look_at IS NOT NULL;
CREATE INDEX pulses_claimed ON pulses (node) WHERE claim <> '';

CREATE TABLE runs (
    id                 TEXT PRIMARY KEY,
    workspace_id       TEXT NOT NULL,
    trigger_kind       TEXT NOT NULL,
    due_at             BIGINT,
    triggered_at       BIGINT NOT NULL,
    model              TEXT NOT NULL,
    status             TEXT NOT NULL DEFAULT 'running',
    finished_at        BIGINT,
    reason             TEXT NOT NULL DEFAULT '',
    error              TEXT,
    outcome            TEXT NOT NULL DEFAULT '',
    summary            TEXT,
    input_tokens       BIGINT NOT NULL DEFAULT 0,
    output_tokens      BIGINT NOT NULL DEFAULT 0,
    cache_read_tokens  BIGINT NOT NULL DEFAULT 0,
    cache_write_tokens BIGINT NOT NULL DEFAULT 0,
    cost               BIGINT
) WITHOUT ROWID;
CREATE INDEX runs_by_workspace ON runs (workspace_id, id);

-- Texts that most runs are sent, by their hash: the versions of the global system prompt.
CREATE TABLE shared_prompts (
    hash TEXT PRIMARY KEY,
    body TEXT NOT NULL
);

-- system_prompt is empty where shared_hash is not. The task prompt is also the
-- first chunk of the transcript.
CREATE TABLE prompts (
    run_id        TEXT PRIMARY KEY,
    shared_hash   TEXT NOT NULL,
    system_prompt TEXT NOT NULL,
    task_prompt   TEXT NOT NULL,
    evidence      TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE chunks (
    run_id TEXT NOT NULL,
    seq    BIGINT NOT NULL,
    chunk  TEXT NOT NULL,
    PRIMARY KEY (run_id, seq)
) WITHOUT ROWID;

-- Beats that did not run.
CREATE TABLE skips (
    id           TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL,
    result       TEXT NOT NULL,
    reason       TEXT NOT NULL,
    beats        BIGINT NOT NULL,
    last_at      BIGINT NOT NULL
) WITHOUT ROWID;
CREATE INDEX skips_by_workspace ON skips (workspace_id, id);

-- Outlives its workspace and retention. The reserved workspace id holds the
-- whole server's spend, by UTC day.
CREATE TABLE usage_days (
    workspace_id    TEXT NOT NULL,
    day             TEXT NOT NULL,
    cost            BIGINT NOT NULL,
    tokens          BIGINT NOT NULL,
    unpriced_tokens BIGINT NOT NULL,
    runs            BIGINT NOT NULL,
    quiet_runs      BIGINT NOT NULL,
    runs_avoided    BIGINT NOT NULL,
    PRIMARY KEY (workspace_id, day)
) WITHOUT ROWID;

CREATE TABLE leases (
    workspace_id TEXT NOT NULL,
    agent        TEXT NOT NULL,
    status       TEXT NOT NULL,
    expires_at   BIGINT NOT NULL,
    PRIMARY KEY (workspace_id, agent)
) WITHOUT ROWID;

CREATE TABLE wakes (
    workspace_id TEXT NOT NULL,
    seq          BIGINT NOT NULL,
    body         TEXT NOT NULL,
    PRIMARY KEY (workspace_id, seq)
);

CREATE TABLE hook_deliveries (
    workspace_id TEXT NOT NULL,
    delivery_id  TEXT NOT NULL,
    received_at  BIGINT NOT NULL,
    PRIMARY KEY (workspace_id, delivery_id)
) WITHOUT ROWID;
CREATE INDEX hook_deliveries_by_age ON hook_deliveries (received_at);

CREATE TABLE gate_marks (
    workspace_id TEXT PRIMARY KEY,
    marks        TEXT NOT NULL,
    seen_at      BIGINT NOT NULL
);

CREATE TABLE watches (
    probe        TEXT NOT NULL,
    workspace_id TEXT NOT NULL,
    PRIMARY KEY (probe, workspace_id)
) WITHOUT ROWID;
CREATE INDEX watches_by_workspace ON watches (workspace_id);

CREATE TABLE incidents (
    id           TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL,
    source       TEXT NOT NULL,
    incident_key TEXT NOT NULL,
    severity     TEXT NOT NULL,
    title        TEXT NOT NULL,
    detail       TEXT NOT NULL,
    acknowledged BOOLEAN NOT NULL,
    opened_at    BIGINT NOT NULL,
    resolved_at  BIGINT,
    remind_at    BIGINT,
    handling     TEXT NOT NULL
);
CREATE UNIQUE INDEX incidents_open ON incidents (workspace_id, source, incident_key) WHERE resolved_at IS NULL;
CREATE INDEX incidents_by_workspace ON incidents (workspace_id, id);
CREATE INDEX incidents_reminders ON incidents (remind_at) WHERE remind_at IS NOT NULL;

CREATE TABLE tokens (
    id           TEXT PRIMARY KEY,
    name         TEXT NOT NULL,
    role         TEXT NOT NULL,
    workspace_id TEXT,
    hash         TEXT NOT NULL UNIQUE,
    created_at   BIGINT NOT NULL
);
