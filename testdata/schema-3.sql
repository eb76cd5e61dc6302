BEGIN;
CREATE TABLE chunks (
    run_id TEXT NOT NULL,
    seq    BIGINT NOT NULL,
    chunk  TEXT NOT NULL,
    PRIMARY KEY (run_id, seq)
) WITHOUT ROWID;
CREATE TABLE gate_marks (
    workspace_id TEXT PRIMARY KEY,
    marks        TEXT NOT NULL,
    seen_at      BIGINT NOT NULL
);
CREATE TABLE goose_db_version (
		id INTEGER PRIMARY KEY AUTOINCREMENT,
		version_id INTEGER NOT NULL,
		is_applied INTEGER NOT NULL,
		tstamp TIMESTAMP DEFAULT (datetime('now'))
	);
CREATE TABLE hook_deliveries (
    workspace_id TEXT NOT NULL,
    delivery_id  TEXT NOT NULL,
    received_at  BIGINT NOT NULL,
    PRIMARY KEY (workspace_id, delivery_id)
) WITHOUT ROWID;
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
CREATE TABLE leases (
    workspace_id TEXT NOT NULL,
    agent        TEXT NOT NULL,
    status       TEXT NOT NULL,
    expires_at   BIGINT NOT NULL,
    PRIMARY KEY (workspace_id, agent)
) WITHOUT ROWID;
CREATE TABLE outbox (
    seq      INTEGER PRIMARY KEY AUTOINCREMENT,
    receiver TEXT NOT NULL,
    event_id TEXT NOT NULL,
    body     TEXT NOT NULL
);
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
CREATE TABLE probes (
    name       TEXT PRIMARY KEY,
    definition TEXT NOT NULL,
    state      TEXT NOT NULL
);
CREATE TABLE prompts (
    run_id        TEXT PRIMARY KEY,
    shared_hash   TEXT NOT NULL,
    system_prompt TEXT NOT NULL,
    task_prompt   TEXT NOT NULL,
    evidence      TEXT NOT NULL
) WITHOUT ROWID;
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
CREATE TABLE receivers (
    receiver     TEXT PRIMARY KEY,
    failures     INTEGER NOT NULL DEFAULT 0,
    retry_at     INTEGER,
    last_error   TEXT NOT NULL DEFAULT '',
    delivered_at INTEGER,
    dropped      INTEGER NOT NULL DEFAULT 0
);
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
CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE shared_prompts (
    hash TEXT PRIMARY KEY,
    body TEXT NOT NULL
);
CREATE TABLE skips (
    id           TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL,
    result       TEXT NOT NULL,
    reason       TEXT NOT NULL,
    beats        BIGINT NOT NULL,
    last_at      BIGINT NOT NULL
) WITHOUT ROWID;
CREATE TABLE snapshots (
    id         TEXT PRIMARY KEY,
    probe      TEXT NOT NULL,
    checked_at BIGINT NOT NULL,
    snapshot   TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE tokens (
    id           TEXT PRIMARY KEY,
    name         TEXT NOT NULL,
    role         TEXT NOT NULL,
    workspace_id TEXT,
    hash         TEXT NOT NULL UNIQUE,
    created_at   BIGINT NOT NULL
);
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
CREATE TABLE wakes (
    workspace_id TEXT NOT NULL,
    seq          BIGINT NOT NULL,
    body         TEXT NOT NULL,
    PRIMARY KEY (workspace_id, seq)
);
CREATE TABLE watches (
    probe        TEXT NOT NULL,
    workspace_id TEXT NOT NULL,
    PRIMARY KEY (probe, workspace_id)
) WITHOUT ROWID;
CREATE TABLE workspaces (
    id          TEXT PRIMARY KEY,
    title       TEXT NOT NULL,
    settings    TEXT NOT NULL,
    config      TEXT NOT NULL,
    memory      TEXT NOT NULL,
    hook_secret TEXT NOT NULL DEFAULT ''
);
CREATE INDEX hook_deliveries_by_age ON hook_deliveries (received_at);
CREATE INDEX incidents_by_workspace ON incidents (workspace_id, id);
CREATE UNIQUE INDEX incidents_open ON incidents (workspace_id, source, incident_key) WHERE resolved_at IS NULL;
CREATE INDEX incidents_reminders ON incidents (remind_at) WHERE remind_at IS NOT NULL;
CREATE INDEX outbox_by_receiver ON outbox (receiver, seq);
CREATE INDEX pulses_claimed ON pulses (node) WHERE claim <> '';
CREATE INDEX pulses_due ON pulses (look_at) WHERE look_at IS NOT NULL;
CREATE INDEX runs_by_workspace ON runs (workspace_id, id);
CREATE INDEX skips_by_workspace ON skips (workspace_id, id);
CREATE INDEX snapshots_by_probe ON snapshots (probe, id);
CREATE INDEX watches_by_workspace ON watches (workspace_id);
INSERT INTO chunks VALUES('019cb737-e6a0-7004-8425-fd4c0f5663ef',2,'{"type":"tool-call","toolCallId":"1","toolName":"read_file","input":{"path":"disk.log"}}');
INSERT INTO chunks VALUES('019cb737-e6a0-7004-8425-fd4c0f5663ef',3,'{"type":"tool-result","toolCallId":"1","toolName":"read_file","content":"it''s at 99 %\n磁盘已满","isError":false}');
INSERT INTO chunks VALUES('019cb753-0fc0-7001-9a7b-ae42533ae7cd',2,'{"type":"tool-call","toolCallId":"1","toolName":"read_file","input":{"path":"disk.log"}}');
INSERT INTO chunks VALUES('019cb753-0fc0-7001-9a7b-ae42533ae7cd',3,'{"type":"tool-result","toolCallId":"1","toolName":"read_file","content":"it''s at 99 %\n磁盘已满","isError":false}');
INSERT INTO chunks VALUES('019cb753-0fc0-7001-9a7b-ae42533ae7cd',4,'{"type":"error","message":"the provider is overloaded"}');
INSERT INTO gate_marks VALUES('shop','{"probe:site":"unhealthy"}',1772600420000);
INSERT INTO goose_db_version VALUES(1,0,1,'2026-12-25 17:58:34');
INSERT INTO goose_db_version VALUES(2,1,1,'2026-12-25 17:58:34');
INSERT INTO goose_db_version VALUES(3,2,1,'2026-12-25 17:58:34');
INSERT INTO goose_db_version VALUES(4,3,1,'2026-12-25 17:58:34');
INSERT INTO hook_deliveries VALUES('shop','0b220df1969115139ffebb337981298d243a44f84dad5d20d7e7da5fdb34de43',1772606400000);
INSERT INTO incidents VALUES('019cb737-e6a0-7001-9247-1eb478a92f79','','probe','probe:site','critical','site is unhealthy','HTTP 502 Bad Gateway',0,1772600420000,NULL,1772636420000,'{"channels":["ops"],"remindEvery":36000000000000,"peak":"critical"}');
INSERT INTO incidents VALUES('019cb737-e6a0-7005-bf96-5bbd1d215414','shop','agent','disk','critical','The disk is at 99%','',0,1772600420000,1772606400000,NULL,'{"channels":["ops"],"remindEvery":36000000000000,"peak":"critical"}');
INSERT INTO leases VALUES('shop','editor','active',1772607000000);
INSERT INTO outbox VALUES(1,'channel:ops','019cb737-e6a0-7002-b08e-413f4176c339','{"title":"[critical] site is unhealthy","body":"HTTP 502 Bad Gateway"}');
INSERT INTO outbox VALUES(2,'channel:ops','019cb737-e6a0-7006-90b4-a660270c731e','{"title":"[critical] shop: The disk is at 99%","body":"The disk is at 99%"}');
INSERT INTO outbox VALUES(3,'plugin:audit','019cb793-2600-7000-9250-d8dff59973a8','{"event_id":"019cb793-2600-7000-9250-d8dff59973a8","event_type":"incident.resolved","occurred_at":"2026-03-04T06:40:00.000Z","workspace_id":"shop","payload":{"id":"019cb737-e6a0-7005-bf96-5bbd1d215414","source":"agent","key":"disk","workspace_id":"shop","severity":"critical","title":"The disk is at 99%","detail":"","status":"resolved","opened_at":"2026-03-04T05:00:20.000Z","resolved_at":"2026-03-04T06:40:00.000Z","acknowledged":false}}');
INSERT INTO plugins VALUES('audit','https://audit.example','/health','/events','["incident.*"]','whsec_ZHVtbXk=',1772606400000,'active',1772606400000,'',0);
INSERT INTO probes VALUES('site','{"name":"site","kind":"http","interval_seconds":3600,"url":"https://shop.example/health"}','{"plan":"019cb737-9880-7002-a756-6ca44e4c6ea4","latest":{"name":"site","status":"unhealthy","last_check_at":"2026-03-04T06:00:20.000Z","latency_ms":0,"details":{"status_code":502},"error":"HTTP 502 Bad Gateway"},"checkedBy":"019cb737-9880-7001-9e68-1d416247e79d","confirmed":"unhealthy","listed":null}');
INSERT INTO probes VALUES('vercel','','{"latest":{"name":"vercel","status":"unknown","last_check_at":"2026-03-04T05:00:00.000Z","latency_ms":null,"details":{},"error":"not configured: SYSTOLE_VERCEL_API_TOKEN is not set"},"checkedBy":"019cb737-9880-7001-9e68-1d416247e79d","unset":true,"listed":null}');
INSERT INTO probes VALUES('doppler','','{"latest":{"name":"doppler","status":"unknown","last_check_at":"2026-03-04T05:00:00.000Z","latency_ms":null,"details":{},"error":"not configured: SYSTOLE_DOPPLER_API_TOKEN is not set"},"checkedBy":"019cb737-9880-7001-9e68-1d416247e79d","unset":true,"listed":null}');
INSERT INTO probes VALUES('sentry','','{"latest":{"name":"sentry","status":"unknown","last_check_at":"2026-03-04T05:00:00.000Z","latency_ms":null,"details":{},"error":"not configured: SYSTOLE_SENTRY_API_TOKEN is not set; SYSTOLE_SENTRY_ORG is not set"},"checkedBy":"019cb737-9880-7001-9e68-1d416247e79d","unset":true,"listed":null}');
INSERT INTO probes VALUES('supabase','','{"latest":{"name":"supabase","status":"unknown","last_check_at":"2026-03-04T05:00:00.000Z","latency_ms":null,"details":{},"error":"not configured: SYSTOLE_SUPABASE_KEY is not set; SYSTOLE_SUPABASE_URL is not set"},"checkedBy":"019cb737-9880-7001-9e68-1d416247e79d","unset":true,"listed":null}');
INSERT INTO probes VALUES('fly','','{"latest":{"name":"fly","status":"unknown","last_check_at":"2026-03-04T05:00:00.000Z","latency_ms":null,"details":{},"error":"not configured: SYSTOLE_FLY_API_TOKEN is not set; SYSTOLE_FLY_APPS is not set"},"checkedBy":"019cb737-9880-7001-9e68-1d416247e79d","unset":true,"listed":null}');
INSERT INTO prompts VALUES('019cb737-e6a0-7004-8425-fd4c0f5663ef','6169cb77d7a6d8aea9853276','','Check site: unhealthy, 0 ms, checked 2026-03-04T05:00:20.000Z, error "HTTP 502 Bad Gateway", details {"status_code":502}.

## Open findings
- probe:site (critical): site is unhealthy

## Changes since the last run
- No run has completed under this gate yet, so there is nothing to compare with.','[{"name":"site","status":"unhealthy","last_check_at":"2026-03-04T05:00:20.000Z","latency_ms":0,"details":{"status_code":502},"error":"HTTP 502 Bad Gateway"}]');
INSERT INTO prompts VALUES('019cb753-0fc0-7001-9a7b-ae42533ae7cd','','You write for digest.','Sum up.','[]');
INSERT INTO pulses VALUES('digest',4,1772688600000,1772688600000,'','','','{"failures":1}');
INSERT INTO pulses VALUES('shop',15,1772607600000,1772607000000,'','','','{"busyUntil":"2026-03-04T06:50:00Z","wakeAt":"2026-03-04T06:40:00Z","wakes":2,"wakeRuns":["2026-03-04T05:00:20Z"],"wakeSeq":1,"lastSkip":{"id":"019cb753-0fc0-7003-a409-247c0cd5db86","result":"skipped","reason":"unchanged"}}');
INSERT INTO receivers VALUES('channel:ops',28,1772606631000,'it is down',NULL,0);
INSERT INTO runs VALUES('019cb737-e6a0-7004-8425-fd4c0f5663ef','shop','wake',1772600420000,1772600420000,'anthropic/claude-haiku-4-5','completed',1772600420000,'',NULL,'alert','The disk is nearly full.',1200,80,300,0,1630000);
INSERT INTO runs VALUES('019cb753-0fc0-7001-9a7b-ae42533ae7cd','digest','timer',1772602200000,1772602200000,'anthropic/claude-haiku-4-5','failed',1772602200000,'provider-error','the provider is overloaded','',NULL,1200,80,300,0,1630000);
INSERT INTO settings VALUES('globals','{"template":"You keep watch.","paused":false,"resumedAt":"0001-01-01T00:00:00Z","holds":null}');
INSERT INTO shared_prompts VALUES('6169cb77d7a6d8aea9853276','You keep watch.');
INSERT INTO skips VALUES('019cb753-0fc0-7003-a409-247c0cd5db86','shop','skipped','unchanged',3,1772605800000);
INSERT INTO snapshots VALUES('019cb737-9880-7004-9b9a-6531e65d9234','site',1772600400000,'{"name":"site","status":"unhealthy","last_check_at":"2026-03-04T05:00:00.000Z","latency_ms":0,"details":{"status_code":502},"error":"HTTP 502 Bad Gateway"}');
INSERT INTO snapshots VALUES('019cb737-9880-7005-8b5c-be448fbb344c','vercel',1772600400000,'{"name":"vercel","status":"unknown","last_check_at":"2026-03-04T05:00:00.000Z","latency_ms":null,"details":{},"error":"not configured: SYSTOLE_VERCEL_API_TOKEN is not set"}');
INSERT INTO snapshots VALUES('019cb737-9880-7006-a548-d04cf93a96e6','doppler',1772600400000,'{"name":"doppler","status":"unknown","last_check_at":"2026-03-04T05:00:00.000Z","latency_ms":null,"details":{},"error":"not configured: SYSTOLE_DOPPLER_API_TOKEN is not set"}');
INSERT INTO snapshots VALUES('019cb737-9880-7007-ad92-4fdd4303f46b','sentry',1772600400000,'{"name":"sentry","status":"unknown","last_check_at":"2026-03-04T05:00:00.000Z","latency_ms":null,"details":{},"error":"not configured: SYSTOLE_SENTRY_API_TOKEN is not set; SYSTOLE_SENTRY_ORG is not set"}');
INSERT INTO snapshots VALUES('019cb737-9880-7008-85cd-6be4e3338b71','supabase',1772600400000,'{"name":"supabase","status":"unknown","last_check_at":"2026-03-04T05:00:00.000Z","latency_ms":null,"details":{},"error":"not configured: SYSTOLE_SUPABASE_KEY is not set; SYSTOLE_SUPABASE_URL is not set"}');
INSERT INTO snapshots VALUES('019cb737-9880-7009-a980-6c69b2d2181a','fly',1772600400000,'{"name":"fly","status":"unknown","last_check_at":"2026-03-04T05:00:00.000Z","latency_ms":null,"details":{},"error":"not configured: SYSTOLE_FLY_API_TOKEN is not set; SYSTOLE_FLY_APPS is not set"}');
INSERT INTO snapshots VALUES('019cb737-bf90-7000-a744-31ebec9f7e77','site',1772600410000,'{"name":"site","status":"unhealthy","last_check_at":"2026-03-04T05:00:10.000Z","latency_ms":0,"details":{"status_code":502},"error":"HTTP 502 Bad Gateway"}');
INSERT INTO snapshots VALUES('019cb737-e6a0-7000-bd8b-c46e995b09c4','site',1772600420000,'{"name":"site","status":"unhealthy","last_check_at":"2026-03-04T05:00:20.000Z","latency_ms":0,"details":{"status_code":502},"error":"HTTP 502 Bad Gateway"}');
INSERT INTO snapshots VALUES('019cb76e-d520-7000-8e24-e7293b7237e3','site',1772604020000,'{"name":"site","status":"unhealthy","last_check_at":"2026-03-04T06:00:20.000Z","latency_ms":0,"details":{"status_code":502},"error":"HTTP 502 Bad Gateway"}');
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('goose_db_version',4);
INSERT INTO sqlite_sequence VALUES('outbox',3);
INSERT INTO tokens VALUES('019cb737-9880-7003-8ae6-8a19c709bb3a','shop team','owner','shop','b132328aee2e9583541b3d7163dd4fe9803a8cec0c4293f56322c84735a95696',1772600400000);
INSERT INTO usage_days VALUES('digest','2026-03-04',1630000,1580,0,1,0,0);
INSERT INTO usage_days VALUES('heartbeat','2026-03-04',3260000,3160,0,0,0,0);
INSERT INTO usage_days VALUES('shop','2026-03-04',1630000,1580,0,1,0,3);
INSERT INTO wakes VALUES('shop',1,'Release 7 is out.');
INSERT INTO watches VALUES('site','shop');
INSERT INTO workspaces VALUES('shop','Café shop','{"id":"shop","title":"Café shop","defaultCwd":null,"tools":["read","http:shop.example"],"allow":{"models":null,"channels":null,"probes":null},"budgetCeiling":{"runUsd":null,"dayUsd":2,"monthUsd":null,"dayTokens":null},"paused":false,"createdAt":"2026-03-04T05:00:00.000Z"}','{"enabled":true,"inactiveOnly":true,"systemPrompt":"","taskPrompt":"Check [probe:site].","intervalMinutes":30,"model":"","reasoningEffort":null,"timeoutMinutes":15,"maxSteps":25,"fallbackModels":[],"cron":"","timezone":"UTC","activeHours":null,"jitterSeconds":0,"catchUp":"once","whenBusy":"skip","wakeOnly":false,"gate":{"probes":["site"],"files":[],"git":false,"command":"","maxQuietHours":24},"budget":{"runUsd":null,"dayUsd":5,"monthUsd":null,"dayTokens":5000000},"notify":["ops"],"remindMinutes":600,"deliver":"findings","ackMaxChars":0}','The disk was at 99%.','dummy-hook-secret');
INSERT INTO workspaces VALUES('digest','digest','{"id":"digest","title":"digest","defaultCwd":null,"tools":["read"],"allow":{"models":null,"channels":null,"probes":null},"budgetCeiling":null,"paused":false,"createdAt":"2026-03-04T05:00:00.000Z"}','{"enabled":true,"inactiveOnly":true,"systemPrompt":"You write for [prompt:workspace_id].","taskPrompt":"Sum up.","intervalMinutes":30,"model":"","reasoningEffort":null,"timeoutMinutes":15,"maxSteps":25,"fallbackModels":[],"cron":"30 6 * * 1-5","timezone":"Europe/Berlin","activeHours":null,"jitterSeconds":0,"catchUp":"once","whenBusy":"skip","wakeOnly":false,"gate":null,"budget":{"runUsd":null,"dayUsd":5,"monthUsd":null,"dayTokens":5000000},"notify":[],"remindMinutes":0,"deliver":"always","ackMaxChars":0}','','');
COMMIT;
