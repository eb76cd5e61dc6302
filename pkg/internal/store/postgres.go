package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"

	_ "github.com/jackc/pgx/v5/stdlib" // the "pgx" driver
	"github.com/pressly/goose/v3"

	"github.com/systole/systole/pkg/internal/live"
)

const postgresConnections = 16

// postgres runs each write in a transaction of its own.
type postgres struct {
	pgConn
	pool *sql.DB
	hub  *live.Hub
}

// OpenPostgres connects to the database at url, and migrates it as needed.
func OpenPostgres(ctx context.Context, url string) (*DB, error) {
	pool, err := sql.Open("pgx", url)
	if err != nil {
		return nil, fmt.Errorf("open the database: %w", err)
	}
	pool.SetMaxOpenConns(postgresConnections)
	pool.SetMaxIdleConns(postgresConnections)
	if err := migrate(ctx, pool, goose.DialectPostgres, "postgres"); err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	e := &postgres{pgConn: pgConn{pool}, pool: pool, hub: live.NewHub()}
	return &DB{engine: e, hub: e.hub}, nil
}

func (e *postgres) write(ctx context.Context, fn func(*Tx) error) error {
	sqlTx, err := e.pool.BeginTx(ctx, nil)
	if err != nil {
		return failing(err)
	}
	defer func() { _ = sqlTx.Rollback() }() // does nothing after a commit
	tx := newTx(ctx, pgConn{sqlTx})
	tx.sql = sqlTx
	if err := call(fn, tx); err != nil {
		return err
	}
	if err := sqlTx.Commit(); err != nil {
		return failing(err)
	}
	tx.release(e.hub)
	return nil
}

func (e *postgres) failure(ctx context.Context) error { return failing(e.pool.PingContext(ctx)) }

func (e *postgres) close() error { return e.pool.Close() }

// pgConn numbers the placeholders. The driver prepares each query once.
type pgConn struct {
	on interface {
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
		ExecContext(context.Context, string, ...any) (sql.Result, error)
	}
}

func (c pgConn) query(ctx context.Context, query string, args []any) (*sql.Rows, error) {
	return c.on.QueryContext(ctx, numbered(query), args...)
}

func (c pgConn) exec(ctx context.Context, query string, args []any) (sql.Result, error) {
	return c.on.ExecContext(ctx, numbered(query), args...)
}

func numbered(query string) string {
	var b strings.Builder
	for i, part := range strings.Split(query, "?") {
		if i > 0 {
			b.WriteString("$" + strconv.Itoa(i))
		}
		b.WriteString(part)
	}
	return b.String()
}
