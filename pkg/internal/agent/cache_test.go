package agent

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/systole/systole/pkg/internal/agent/backend"
)

func TestCallersShareOneCheckForThirtySeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var checks atomic.Int64
		check := cached(func(context.Context) []backend.Diagnostic {
			checks.Add(1)
			return nil
		})
		for _, step := range []struct {
			after time.Duration
			want  int64
		}{{0, 1}, {29 * time.Second, 1}, {time.Second, 2}} {
			time.Sleep(step.after)
			var callers sync.WaitGroup
			for range 20 {
				callers.Go(func() { check(t.Context()) })
			}
			callers.Wait()
			if got := checks.Load(); got != step.want {
				t.Errorf("%d checks, want %d", got, step.want)
			}
		}
	})
}
