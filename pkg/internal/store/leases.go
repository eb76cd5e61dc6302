package store

import "time"

// SetLease records that an agent works in the heartbeat's workspace until
// expiresAt; a time that has passed ends its lease. It updates h.BusyUntil,
// which the caller saves.
func (tx *Tx) SetLease(h *Heartbeat, agent, status string, expiresAt time.Time) error {
	err := tx.exec(`
		INSERT INTO leases (workspace_id, agent, status, expires_at) VALUES (?, ?, ?, ?)
		ON CONFLICT (workspace_id, agent) DO UPDATE SET status = excluded.status, expires_at = excluded.expires_at`,
		h.ID, agent, status, millis(expiresAt))
	if err != nil {
		return err
	}
	h.BusyUntil, _, err = one(tx.Reader, timeColumn, `SELECT max(expires_at) FROM leases WHERE workspace_id = ?`, h.ID)
	if err != nil {
		return err
	}
	return tx.exec(`DELETE FROM leases WHERE workspace_id = ? AND expires_at <= ?`, h.ID, millis(tx.Now))
}
