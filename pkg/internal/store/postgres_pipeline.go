package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
)

// pipeline is a transaction that holds its statements back until an answer is
// needed, and then sends them in one round trip.
type pipeline struct {
	engine *postgres
	tx     pgx.Tx
	held   pgx.Batch
	// guessing spares the round trip of a statement whose count of rows is asked
	// for. Nearly always that is one. If not, the transaction fails with errWrongGuess.
	guessing bool
	// guessed holds the places in held of the statements that were guessed at.
	guessed []int
	// changed counts the rows of the last statement that was sent.
	changed int64
	// err is the first failure, after which the transaction can only be rolled back.
	err error
}

var errWrongGuess = errors.New("a statement did not change the one row that was expected")

func (p *pipeline) exec(_ context.Context, query string, args []any) (sql.Result, error) {
	p.held.Queue(p.engine.numbered(query), storable(args)...)
	return p, p.err
}

// RowsAffected implements [sql.Result] for the latest statement.
func (p *pipeline) RowsAffected() (int64, error) {
	if p.guessing {
		p.guessed = append(p.guessed, p.held.Len()-1)
		return 1, nil
	}
	err := p.flush(context.Background())
	return p.changed, err
}

// LastInsertId implements [sql.Result].
func (p *pipeline) LastInsertId() (int64, error) { return 0, errors.ErrUnsupported }

func (p *pipeline) query(ctx context.Context, query string, args []any) (cursor, error) {
	if p.err != nil {
		return nil, p.err
	}
	p.held.Queue(p.engine.numbered(query), storable(args)...)
	results := p.send(ctx, p.held.Len()-1)
	var rows pgx.Rows
	if p.err == nil {
		rows, p.err = results.Query()
	}
	if p.err != nil {
		_ = results.Close() // it repeats the error
		return nil, p.err
	}
	return pgRows{rows, results}, nil
}

func (p *pipeline) flush(ctx context.Context) error {
	if p.err == nil && p.held.Len() > 0 {
		closed := p.send(ctx, p.held.Len()).Close()
		p.err = cmp.Or(p.err, closed)
	}
	return p.err
}

// send sends what is held, and reads the results of the first n statements.
func (p *pipeline) send(ctx context.Context, n int) pgx.BatchResults {
	batch, guessed := p.held, p.guessed
	p.held, p.guessed = pgx.Batch{}, nil
	results := p.tx.SendBatch(ctx, &batch)
	for i := 0; i < n && p.err == nil; i++ {
		tag, err := results.Exec()
		p.changed, p.err = tag.RowsAffected(), err
		if err == nil && p.changed != 1 && slices.Contains(guessed, i) {
			p.err = errWrongGuess
		}
	}
	return results
}

// Postgres runs fn on the driver's own transaction, for a library that keeps tables in the same database.
func (tx *Tx) Postgres(fn func(context.Context, pgx.Tx) error) error {
	if err := tx.pg.flush(tx.ctx); err != nil {
		return failing(err)
	}
	return failing(fn(tx.ctx, tx.pg.tx))
}
