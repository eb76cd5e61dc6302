// Package scheduler is the due loop. The database is the schedule: the loop
// sleeps until the earliest stored time, claims the beats that there is room
// for, and hands them to an executor. It keeps nothing about any workspace.
package scheduler

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/systole/systole/pkg/internal/live"
	"github.com/systole/systole/pkg/internal/runner"
	"github.com/systole/systole/pkg/internal/store"
)

const (
	// nap caps the sleep. Timers stand still during a suspend, and ignore a step of the clock.
	nap = 15 * time.Second
	// stalledAfter is how long the loop may go without a good pass.
	stalledAfter = 3 * nap
	// maxClaims keeps a claiming write short, so that the first runs start while the rest are claimed.
	maxClaims = 512
)

// Executor runs claimed beats.
type Executor interface {
	// Room returns how many more beats it can take. When that rises, it rings [live.BellSchedule].
	Room(ctx context.Context) (int, error)
	// Submit takes the beats that tx has claimed. They start once tx is committed.
	Submit(tx *store.Tx, claims []runner.Claim) error
}

// Scheduler is one server's due loop.
type Scheduler struct {
	db       *store.DB
	node     string
	executor Executor
	log      zerolog.Logger

	awakeSince time.Time
	lastPass   atomic.Pointer[time.Time]
}

// New returns a scheduler that claims beats in the name of a node.
func New(db *store.DB, node string, executor Executor, log zerolog.Logger) *Scheduler {
	s := &Scheduler{db: db, node: node, executor: executor, log: log, awakeSince: time.Now()}
	s.lastPass.Store(new(time.Now()))
	return s
}

// Run claims beats as they come due, until ctx ends.
func (s *Scheduler) Run(ctx context.Context) {
	for {
		rung := s.db.Hub().Rung(live.BellSchedule)
		wait, err := s.runOnce(ctx)
		if err == nil {
			s.lastPass.Store(new(time.Now()))
		} else if ctx.Err() == nil {
			s.log.Error().Err(err).Msg("claim due beats")
			wait, rung = time.Second, nil
		}
		if !live.Sleep(ctx, wait, rung) {
			return
		}
	}
}

// Stalled reports whether the loop has stopped making progress.
func (s *Scheduler) Stalled() bool { return time.Since(*s.lastPass.Load()) > stalledAfter }

// runOnce claims what is due, and returns how long to sleep.
func (s *Scheduler) runOnce(ctx context.Context) (time.Duration, error) {
	// Round(0) compares by the wall clock, which goes on during a suspend.
	if now := time.Now(); now.Round(0).Sub(s.lastPass.Load().Round(0)) > stalledAfter {
		s.awakeSince = now
	}
	room, err := s.executor.Room(ctx)
	if err != nil || room <= 0 {
		return nap, err
	}
	next, err := s.db.Read(ctx).NextLook()
	if err != nil || next.IsZero() {
		return nap, err
	}
	if wait := time.Until(next); wait > 0 {
		return min(wait, nap), nil
	}
	var wait time.Duration
	err = s.db.Write(ctx, func(tx *store.Tx) (err error) {
		wait, err = s.claim(tx, min(room, maxClaims))
		return err
	})
	return wait, err
}

func (s *Scheduler) claim(tx *store.Tx, limit int) (wait time.Duration, err error) {
	globals, err := tx.Globals()
	if err != nil || globals.Paused {
		return nap, err
	}
	due, err := tx.ClaimDue(s.node, limit)
	if err != nil || len(due) == 0 {
		// Another node has them locked, and is about to commit.
		return 10 * time.Millisecond, err
	}
	claims := make([]runner.Claim, len(due))
	for i, h := range due {
		claims[i] = runner.Claim{Heartbeat: h, Globals: globals, At: tx.Now, AwakeSince: s.awakeSince}
	}
	return 0, s.executor.Submit(tx, claims)
}
