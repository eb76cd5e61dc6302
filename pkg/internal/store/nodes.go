package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Queued stands for the node in a claim that waits for one to take it.
const Queued = ""

// Standing is what a node learns when it renews its lease.
type Standing struct {
	// Member is false if the node was taken for dead, and has to enrol again.
	Member bool
	// Chores says that this node runs the loops of which a cluster has only one.
	Chores bool
	// AwakeSince is when the longest-serving of the live nodes came up.
	AwakeSince time.Time
}

// Enrol adds a node to the cluster, with a lease that has to be renewed within its term.
func (l *Link) Enrol(ctx context.Context, node string, term time.Duration) error {
	_, err := l.lease.Exec(ctx, `INSERT INTO nodes (id, expires_at) VALUES ($1, now() + $2) ON CONFLICT DO NOTHING`, node, term)
	return failing(err)
}

// Renew extends a node's lease by the database's clock, and says how many beats
// it can have at once. If nobody does the chores, it takes them on.
func (l *Link) Renew(ctx context.Context, node string, capacity int, term time.Duration) (s Standing, err error) {
	var batch pgx.Batch
	batch.Queue(`
		UPDATE nodes SET capacity = $2, expires_at = now() + $3, awake_since = CASE WHEN expires_at < now() THEN now() ELSE awake_since END
		WHERE id = $1`, node, capacity, term)
	batch.Queue(`INSERT INTO chores (node) SELECT id FROM nodes WHERE id = $1 AND capacity > 0 ON CONFLICT DO NOTHING`, node)
	batch.Queue(`
		SELECT EXISTS (SELECT 1 FROM nodes WHERE id = $1), EXISTS (SELECT 1 FROM chores WHERE node = $1), coalesce(min(awake_since), now())
		FROM nodes WHERE expires_at > now()`, node,
	).QueryRow(func(row pgx.Row) error { return row.Scan(&s.Member, &s.Chores, &s.AwakeSince) })
	err = l.lease.SendBatch(ctx, &batch).Close()
	return s, failing(err)
}

// Leave takes a node out of the cluster, and frees its chores.
func (l *Link) Leave(ctx context.Context, node string) error {
	_, err := l.lease.Exec(ctx, `DELETE FROM nodes WHERE id = $1`, node)
	return failing(err)
}

// BuryExpired takes the nodes whose lease has ended out of the cluster, and returns their ids.
func (tx *Tx) BuryExpired() ([]string, error) {
	return all(tx.returning(), column[string], `
		DELETE FROM nodes WHERE id IN (SELECT id FROM nodes WHERE expires_at < now() FOR UPDATE SKIP LOCKED) RETURNING id`)
}

const selectRoom = `
	SELECT (SELECT coalesce(sum(capacity), 0) FROM nodes WHERE expires_at > now()) - (SELECT count(*) FROM pulses WHERE claim <> '')`

// Room returns by how many beats the live nodes' capacity exceeds the claims.
func (r Reader) Room() (int, error) {
	n, _, err := one(r, column[int], selectRoom)
	return n, err
}

// QueueDue claims up to limit due beats, oldest first, for whichever node will
// [Tx.Take] them. Nodes claim in turn, so that no two fill the same room.
func (tx *Tx) QueueDue(limit int) ([]Ticket, error) {
	turn, _, err := one(tx.Reader, column[bool], `SELECT pg_try_advisory_xact_lock(hashtext(current_schema() || 'room'))`)
	if err != nil || !turn {
		return nil, err
	}
	claim := NewID()
	return all(tx.returning(), func(t *Ticket) []any { t.Claim = claim; return []any{&t.WorkspaceID} }, `
		WITH due AS (
			SELECT workspace_id, look_at FROM pulses WHERE look_at <= ? ORDER BY look_at
			LIMIT least(?, greatest((`+selectRoom+`), 0)) FOR UPDATE SKIP LOCKED
		), queued AS (
			UPDATE pulses SET rev = rev + 1, look_at = NULL, claim = ?, node = ? WHERE workspace_id = ANY (ARRAY(SELECT workspace_id FROM due))
		)
		SELECT workspace_id FROM due ORDER BY look_at`,
		millis(tx.Now), limit, claim, Queued)
}

// Ticket names one claim of one heartbeat.
type Ticket struct {
	WorkspaceID string `json:"workspace"`
	Claim       string `json:"claim"`
}

// Holding is a claim, with who holds it.
type Holding struct {
	Ticket
	Node string
}

// LooseClaims returns a node's own claims, and those that no member of the cluster holds.
func (r Reader) LooseClaims(node string) ([]Holding, error) {
	return all(r, func(h *Holding) []any { return []any{&h.WorkspaceID, &h.Claim, &h.Node} }, `
		SELECT workspace_id, claim, node FROM pulses WHERE claim <> '' AND node NOT IN (SELECT id FROM nodes WHERE id <> ?)`, node)
}

// Take gives a node those of the claims that are still queued, and returns their heartbeats.
func (tx *Tx) Take(node string, tickets []Ticket) ([]Heartbeat, error) {
	ids, claims := make([]string, len(tickets)), make([]string, len(tickets))
	for i, t := range tickets {
		ids[i], claims[i] = t.WorkspaceID, t.Claim
	}
	taken, err := all(tx.returning(), column[string], `
		UPDATE pulses SET node = ?, rev = rev + 1
		WHERE (workspace_id, claim) IN (SELECT * FROM unnest(CAST(? AS TEXT[]), CAST(? AS TEXT[]))) AND node = ?
		RETURNING workspace_id`, node, ids, claims, Queued)
	if err != nil {
		return nil, err
	}
	// Apart from the update, so that it sees an edit for which that had to wait.
	return all(tx.Reader, heartbeatColumns, selectHeartbeat+`WHERE p.workspace_id = ANY (?)`, taken)
}
