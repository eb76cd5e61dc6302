// Package storetest gives tests a real database.
package storetest

import (
	"path/filepath"
	"testing"

	"github.com/systole/systole/pkg/internal/store"
)

// New makes an empty database, and returns a function that opens it. The caller closes what that returns.
func New(t testing.TB) (open func() *store.DB) {
	path := filepath.Join(t.TempDir(), "systole.db")
	return func() *store.DB {
		t.Helper()
		db, err := store.OpenSQLite(t.Context(), path)
		if err != nil {
			t.Fatal(err)
		}
		return db
	}
}

// Open returns an empty database that is closed when the test ends.
func Open(t testing.TB) *store.DB {
	t.Helper()
	db := New(t)()
	t.Cleanup(func() {
		if err := db.Close(); err != nil {
			t.Error(err)
		}
	})
	return db
}

// Write runs a write that must succeed.
func Write(t testing.TB, db *store.DB, fn func(*store.Tx) error) {
	t.Helper()
	if err := db.Write(t.Context(), fn); err != nil {
		t.Fatal(err)
	}
}
