package store

import "time"

// Seen is what a gate's last completed run saw. It is zero before the first.
type Seen struct {
	Marks map[string]string
	At    time.Time
}

// Seen returns what the last completed run of a gated heartbeat saw.
func (r Reader) Seen(workspaceID string) (Seen, error) {
	seen, _, err := one(r, func(s *Seen) []any { return []any{fromJSON(&s.Marks), fromMillis(&s.At)} },
		`SELECT marks, seen_at FROM gate_marks WHERE workspace_id = ?`, workspaceID)
	return seen, err
}

// SaveSeen stores what a completed run saw.
func (tx *Tx) SaveSeen(workspaceID string, seen Seen) error {
	return tx.exec(`
		INSERT INTO gate_marks (workspace_id, marks, seen_at) VALUES (?, ?, ?)
		ON CONFLICT (workspace_id) DO UPDATE SET marks = excluded.marks, seen_at = excluded.seen_at`,
		workspaceID, toJSON(seen.Marks), millis(seen.At))
}
