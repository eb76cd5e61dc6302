package app

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/systole/systole/pkg/heartbeat"
	"github.com/systole/systole/pkg/internal/agent"
	"github.com/systole/systole/pkg/internal/agent/backend"
	"github.com/systole/systole/pkg/internal/budget"
	"github.com/systole/systole/pkg/internal/incident"
	"github.com/systole/systole/pkg/internal/proc"
	"github.com/systole/systole/pkg/internal/settings"
	"github.com/systole/systole/pkg/internal/workdir"
)

func newBudget(s settings.Settings, desk incident.Desk) *budget.Keeper {
	prices := budget.Prices{}
	for model, p := range s.Prices {
		prices[model] = budget.Price{
			Input: *p.Input, Output: *p.Output, CacheRead: *cmp.Or(p.CacheRead, p.Input), CacheWrite: *cmp.Or(p.CacheWrite, p.Input),
		}
	}
	return &budget.Keeper{
		Prices: prices, Desk: desk,
		Server: heartbeat.Budget{DayUSD: s.Limits.DayUSD, MonthUSD: s.Limits.MonthUSD}, ServerSince: time.Now(),
	}
}

// newRouter returns the built-in orchestrator, and tells the budget how its providers bill.
func newRouter(opts Options, procs *proc.Keeper, files workdir.Guard, keeper *budget.Keeper) (*agent.Router, error) {
	s := opts.Settings
	router, err := agent.New(agent.Options{
		Providers: slices.Collect(maps.Values(s.Providers)), DefaultModel: s.DefaultModel, KnownModels: keeper.Prices.Models(),
		Env:   backend.Env{Getenv: opts.Getenv, Procs: procs, Files: files, Secrets: opts.Secrets, MCP: s.MCP},
		Holds: opts.DB,
	})
	keeper.Billing = func(model string) budget.Billing {
		provider, _, _ := strings.Cut(model, "/")
		switch kind := router.Kind(provider); {
		case (kind == backend.KindClaudeCode || kind == backend.KindCodex) && len(s.Providers[provider].PassEnv) == 0:
			return budget.ByTokens // a key can reach it in no other way
		case kind == backend.KindCommand:
			return budget.ByTokens // it reports no usage, so no price applies
		case kind == backend.KindClaudeCode:
			return budget.ByAgent
		}
		return budget.ByPrice
	}
	return router, err
}
