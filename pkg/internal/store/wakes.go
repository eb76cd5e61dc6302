package store

// AddWakeText stores a wake's text under the heartbeat's next number, and drops
// all but the newest keep. The caller saves h.
func (tx *Tx) AddWakeText(h *Heartbeat, body string, keep int) error {
	h.WakeSeq++
	if err := tx.exec(`INSERT INTO wakes (workspace_id, seq, body) VALUES (?, ?, ?)`, h.ID, h.WakeSeq, body); err != nil {
		return err
	}
	return tx.DropWakeTexts(h.ID, h.WakeSeq-int64(keep))
}

// WakeTexts returns the texts that the heartbeat has not dealt with, oldest
// first, and how many more were dropped.
func (r Reader) WakeTexts(h *Heartbeat) (texts []string, dropped int, err error) {
	if h.WakeSeq == h.WakeDone {
		return nil, 0, nil
	}
	texts, err = all(r, column[string], `SELECT body FROM wakes WHERE workspace_id = ? AND seq > ? AND seq <= ? ORDER BY seq`,
		h.ID, h.WakeDone, h.WakeSeq)
	return texts, int(h.WakeSeq-h.WakeDone) - len(texts), err
}

// DropWakeTexts removes the texts up to a number.
func (tx *Tx) DropWakeTexts(workspaceID string, through int64) error {
	return tx.exec(`DELETE FROM wakes WHERE workspace_id = ? AND seq <= ?`, workspaceID, through)
}

// FirstDelivery records a webhook's delivery id, and reports whether it is new.
func (tx *Tx) FirstDelivery(workspaceID, deliveryID string) (bool, error) {
	n, err := tx.change(`INSERT INTO hook_deliveries (workspace_id, delivery_id, received_at) VALUES (?, ?, ?) ON CONFLICT DO NOTHING`,
		workspaceID, deliveryID, millis(tx.Now))
	return n > 0, err
}
