package store

import (
	"context"
	"strconv"
	"time"
)

// Globals is what is set over REST for the whole server.
type Globals struct {
	// Template is the global system prompt. It is nil until it is set.
	Template *string `json:"template"`
	Paused   bool    `json:"paused"`
	// ResumedAt is when the last pause ended.
	ResumedAt time.Time `json:"resumedAt"`
	// Holds says until when each provider has asked not to be called.
	Holds map[string]time.Time `json:"holds"`
}

// Globals returns the server-wide settings.
func (r Reader) Globals() (Globals, error) {
	g, _, err := one(r, func(g *Globals) []any { return []any{fromJSON(g)} }, `SELECT value FROM settings WHERE name = 'globals'`)
	return g, err
}

// Globals returns the server-wide settings. The caller must not change what they point to.
func (tx *Tx) Globals() (Globals, error) {
	if tx.globals == nil {
		g, err := tx.Reader.Globals()
		if err != nil {
			return g, err
		}
		tx.globals = &g
	}
	return *tx.globals, nil
}

// ChangeGlobals applies change to the server-wide settings.
func (tx *Tx) ChangeGlobals(change func(*Globals)) error {
	if err := tx.Lock("globals"); err != nil {
		return err
	}
	g, err := tx.Reader.Globals()
	if err != nil {
		return err
	}
	change(&g)
	tx.globals = &g
	return tx.set("globals", toJSON(g))
}

// HeldUntil returns until when a provider has asked not to be called.
func (db *DB) HeldUntil(ctx context.Context, provider string) (time.Time, error) {
	g, err := db.Read(ctx).Globals()
	return g.Holds[provider], err
}

// Hold keeps every heartbeat off a provider until the given time.
func (db *DB) Hold(ctx context.Context, provider string, until time.Time) error {
	return db.Write(ctx, func(tx *Tx) error {
		return tx.ChangeGlobals(func(g *Globals) {
			if g.Holds == nil {
				g.Holds = map[string]time.Time{}
			}
			if until.After(g.Holds[provider]) {
				g.Holds[provider] = until
			}
		})
	})
}

// touch is a write that does nothing but prove that writing works.
func (tx *Tx) touch() error { return tx.set("touched", strconv.FormatInt(tx.Now.UnixMilli(), 10)) }

func (tx *Tx) set(name, value string) error {
	return tx.exec(`INSERT INTO settings (name, value) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value`, name, value)
}
