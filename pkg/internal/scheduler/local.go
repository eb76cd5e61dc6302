package scheduler

import (
	"context"
	"fmt"

	"github.com/systole/systole/pkg/internal/runner"
	"github.com/systole/systole/pkg/internal/store"
)

// Local is the executor of a server that is alone on its database.
type Local struct {
	runner *runner.Runner
	limit  int
}

// NewLocal returns an executor for up to limit beats at once. Any claim in the
// database is from a server that is gone, so it ends them all first.
func NewLocal(ctx context.Context, r *runner.Runner, limit int) (*Local, error) {
	claimed, err := r.DB.Read(ctx).Claimed()
	if err == nil {
		err = r.Recover(ctx, claimed...)
	}
	if err != nil {
		return nil, fmt.Errorf("end the runs that were interrupted: %w", err)
	}
	return &Local{runner: r, limit: limit}, nil
}

// Room implements [Executor].
func (l *Local) Room(context.Context) (int, error) { return l.limit - l.runner.InFlight(), nil }

// Submit implements [Executor].
func (l *Local) Submit(tx *store.Tx, claims []runner.Claim) error {
	tx.After(func() {
		for _, c := range claims {
			l.runner.Go(c)
		}
	})
	return nil
}
