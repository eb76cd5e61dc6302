package store

import "github.com/systole/systole/pkg/internal/live"

// Notice is a message for people. Its text may be an agent's, and so untrusted.
type Notice struct {
	Title string `json:"title"`
	Body  string `json:"body"`
}

// Notify puts a notice in the outbox of each channel.
func (tx *Tx) Notify(channels []string, n Notice) error {
	id, body := NewID(), toJSON(n)
	for _, channel := range channels {
		if err := tx.enqueue("channel:"+channel, id, body); err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) enqueue(receiver, id, body string) error {
	tx.Ring(live.BellOutbox)
	return tx.exec(`INSERT INTO outbox (receiver, event_id, body) VALUES (?, ?, ?)`, receiver, id, body)
}
