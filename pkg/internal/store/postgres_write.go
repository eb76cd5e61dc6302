package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// writeLanes is how many transactions a node has open at once. Writes that
	// find them all busy share the next one.
	writeLanes = 4
	// maxShared bounds how long a shared transaction holds its first lock.
	maxShared = 128
	// maxTries bounds how often a write that loses a deadlock is done again.
	maxTries = 5

	// A shared transaction takes its locks in no fixed order. It gives up long
	// before a deadlock would be found, and its writes are done apart.
	beginShared = `BEGIN; SET LOCAL lock_timeout = '250ms'`

	deadlockDetected = "40P01"
)

func (e *postgres) write(ctx context.Context, fn func(*Tx) error) error {
	return submit(ctx, e.queue, e.quit, fn)
}

func (e *postgres) lane() {
	for {
		select {
		case req := <-e.queue:
			e.settle(gather(e.queue, []*request{req}, maxShared))
		case <-e.quit:
			return
		}
	}
}

// settle answers each request. A statement's error can show up in a later
// write, so a group that fails is halved until the one at fault is alone.
func (e *postgres) settle(group []*request) {
	// A write that is alone may be refused, and that must not rest on a guess.
	err := e.attempt(group, len(group) > 1)
	if errors.Is(err, errWrongGuess) {
		err = e.attempt(group, false)
	}
	if len(group) > 1 && rolledBack(err) {
		e.settle(group[:len(group)/2])
		e.settle(group[len(group)/2:])
		return
	}
	for tries := 1; tries < maxTries && deadlocked(err); tries++ {
		err = e.attempt(group, false)
	}
	for _, req := range group {
		req.err = err
		close(req.done)
	}
}

// attempt runs a group in one transaction.
func (e *postgres) attempt(group []*request, guessing bool) error {
	ctx := context.Background()
	var begin pgx.TxOptions
	if len(group) > 1 {
		begin.BeginQuery = beginShared
	}
	open, err := e.pool.BeginTx(ctx, begin)
	if err != nil {
		return failing(err)
	}
	defer func() { _ = open.Rollback(ctx) }() // does nothing after a commit
	p := &pipeline{engine: e, tx: open, guessing: guessing}
	tx := newTx(ctx, p)
	tx.pg = p
	for _, req := range group {
		tx.Now = now()
		if err := call(req.fn, tx); err != nil {
			return err
		}
	}
	if err := e.notify(tx); err != nil {
		return err
	}
	if err := p.flush(ctx); err != nil {
		return failing(err)
	}
	if err := open.Commit(ctx); err != nil {
		return failing(err)
	}
	tx.release(e.hub)
	return nil
}

// rolledBack reports whether a write or one of its statements was refused. After
// any other error the connection is gone, and the commit may have got through.
func rolledBack(err error) bool {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.SeverityUnlocalized == "ERROR"
	}
	_, broken := errors.AsType[dbError](err)
	return err != nil && !broken
}

func deadlocked(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == deadlockDetected
}
