package store

import (
	"time"

	"github.com/systole/systole/pkg/heartbeat"
)

// Skip is an entry of the timeline for like beats in a row that did not run.
type Skip struct {
	ID     string               `json:"id"`
	Result heartbeat.BeatResult `json:"result"`
	Reason heartbeat.Reason     `json:"reason"`
}

// AddSkips counts beats under an entry, which is made if it is new. at is the time of the latest.
func (tx *Tx) AddSkips(workspaceID string, s Skip, beats int, at time.Time) error {
	return tx.exec(`
		INSERT INTO skips (id, workspace_id, result, reason, beats, last_at) VALUES (?, ?, ?, ?, ?, ?)
		ON CONFLICT (id) DO UPDATE SET beats = skips.beats + excluded.beats, last_at = excluded.last_at`,
		s.ID, workspaceID, string(s.Result), string(s.Reason), beats, millis(at))
}

// Beats lists a heartbeat's runs and skips together, newest first.
func (r Reader) Beats(workspaceID string, p Page) ([]heartbeat.Beat, string, error) {
	type entry struct {
		id string
		heartbeat.Beat
	}
	entries, err := all(r, func(e *entry) []any {
		return []any{&e.id, fromMillis(&e.At.Time), &e.Result, &e.Reason, &e.Count, &e.RunID, &e.Status, &e.Outcome}
	}, `
		SELECT * FROM (
			SELECT id, triggered_at, 'ran' AS result, reason, 1 AS beats, id AS run_id, status, outcome
			FROM runs WHERE workspace_id = ? AND id < ? ORDER BY id DESC LIMIT ?) r
		UNION ALL SELECT * FROM (
			SELECT id, last_at, result, reason, beats, NULL AS run_id, NULL AS status, '' AS outcome
			FROM skips WHERE workspace_id = ? AND id < ? ORDER BY id DESC LIMIT ?) s
		ORDER BY 1 DESC`,
		workspaceID, p.before(), p.Limit+1, workspaceID, p.before(), p.Limit+1)
	entries, next := paged(entries, p, func(e entry) string { return e.id })
	beats := make([]heartbeat.Beat, len(entries))
	for i, e := range entries {
		beats[i] = e.Beat
	}
	return beats, next, err
}
