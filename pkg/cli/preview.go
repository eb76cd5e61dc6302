package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/systole/systole/pkg/heartbeat"
)

type previewCmd struct{ edit }

func (previewCmd) Help() string {
	return `Changes are tried out, and not saved.

Examples:

	systole preview
	systole preview docs --every 10m --model anthropic/claude-haiku-4-5`
}

func (c previewCmd) call(ctx context.Context, s *session) error {
	at, ch, err := c.split()
	if err != nil {
		return err
	}
	for key := range ch.workspace {
		return usagef("%s belongs to the workspace, and a preview can only try changes to the heartbeat; save it with systole set", key)
	}
	w, err := at.find(ctx, s)
	if err != nil {
		return err
	}
	if err := ch.keepSiblings(ctx, s, w.ID); err != nil {
		return err
	}
	p, err := s.api.Preview(ctx, w.ID, ch.config)
	if err != nil {
		return err
	}
	if !s.JSON {
		defer s.warn(p.Warnings...)
	}
	return s.result(p, "System prompt\n%s\n\nTask\n%s\n\n%s", indent(p.SystemPrompt), indent(p.TaskPrompt), projection(p))
}

func projection(p heartbeat.Preview) table {
	monthly := cost(p.ProjectedMonthlyUSD)
	if p.ProjectedMonthlyUSD != nil {
		monthly += ", if no beat is skipped"
	}
	rows := table{
		{"Model", p.Model},
		{"Input", fmt.Sprintf("about %d tokens a run", p.EstimatedInputTokens)},
		{"Cost a month", monthly},
		{"Binding cap", cmp.Or(p.BindingCap, "none")},
	}
	for i, at := range p.NextRuns {
		rows = append(rows, []string{fmt.Sprintf("Beat %d", i+1), clock(at)})
	}
	return rows
}
