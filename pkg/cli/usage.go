package cli

import (
	"context"
	"fmt"

	"github.com/systole/systole/pkg/heartbeat"
	"github.com/systole/systole/pkg/internal/service"
	"github.com/systole/systole/pkg/internal/text"
)

type usageCmd struct {
	scope
	Days int `default:"30" help:"How many days to cover, today included."`
}

func (usageCmd) Help() string {
	return `One workspace is shown by day. For all, the 100 that spent most are ranked.

Examples:

	systole usage docs
	systole usage --all --days 7`
}

func (c usageCmd) call(ctx context.Context, s *session) error {
	id, err := c.narrow(ctx, s)
	if err != nil {
		return err
	} else if id == "" {
		return c.rank(ctx, s)
	}
	usage, err := fetch[service.Usage](ctx, s.api, fmt.Sprintf("%s/heartbeat/usage?days=%d", workspacePath(id), c.Days))
	if err != nil {
		return err
	}
	rows := usageTable("DAY")
	for _, d := range usage.Days {
		rows = append(rows, usageRow(d.Day, d.Totals))
	}
	return s.result(usage, "%s", append(rows, usageRow("Total", usage.Total)))
}

func (c usageCmd) rank(ctx context.Context, s *session) error {
	ranking, err := fetch[service.Ranking](ctx, s.api, fmt.Sprintf("/api/usage?days=%d", c.Days))
	if err != nil {
		return err
	}
	rows := usageTable("WORKSPACE")
	for _, w := range ranking.Workspaces {
		rows = append(rows, usageRow(w.WorkspaceID, w.Totals))
	}
	return s.result(ranking, "%s", append(rows, usageRow("Total", ranking.Total)))
}

func usageTable(first string) table {
	return table{{first, "COST", "TOKENS", "RUNS", "QUIET", "AVOIDED"}}
}

func usageRow(label string, t heartbeat.Totals) []string {
	spent := text.Dollars(t.CostUSD)
	if t.UnpricedTokens > 0 {
		spent += " + unknown"
	}
	return []string{label, spent, fmt.Sprint(t.Tokens), fmt.Sprint(t.Runs), fmt.Sprint(t.QuietRuns), fmt.Sprint(t.RunsAvoided)}
}
