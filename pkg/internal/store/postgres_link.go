package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgxpool"
)

// Link is a node's tie to the others on its database.
type Link struct {
	engine *postgres
	// lease is a connection of its own, so that no load can hold up a renewal.
	lease *pgxpool.Pool
}

// Link returns a link, which the caller closes before the database.
func (db *DB) Link(ctx context.Context) (*Link, error) {
	e, ok := db.engine.(*postgres)
	if !ok {
		return nil, errors.New("a cluster needs PostgreSQL")
	}
	config := e.pool.Config()
	config.MinConns, config.MinIdleConns, config.MaxConns = 0, 0, 1
	lease, err := pgxpool.NewWithConfig(ctx, config)
	return &Link{engine: e, lease: lease}, err
}

// Close releases the link's connection.
func (l *Link) Close() { l.lease.Close() }

// Pool returns the database's connections, for a library that keeps tables in it.
func (l *Link) Pool() *pgxpool.Pool { return l.engine.pool }

// Migrate runs a change of such a library's tables while no other node changes the schema.
func (l *Link) Migrate(ctx context.Context, change func() error) error {
	return l.engine.inTurn(ctx, change)
}

// Sever closes every connection to the database. Whoever waits for an answer
// over a network that has fallen silent fails now, and connects afresh.
func (l *Link) Sever() {
	l.engine.sockets.sever()
	l.engine.pool.Reset()
	l.lease.Reset()
}
