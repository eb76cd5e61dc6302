package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/systole/systole/pkg/heartbeat"
	"github.com/systole/systole/pkg/internal/text"
)

type listCmd struct {
	Search string `arg:"" optional:"" help:"Only those whose id or title contains this."`
}

func (listCmd) Help() string {
	return `Examples:

	systole list
	systole list --json | jq -r '.[] | select(.enabled) | .id'`
}

func (c listCmd) call(ctx context.Context, s *session) error {
	all, err := collect(s.api.Workspaces(ctx, c.Search), 0)
	if err != nil {
		return err
	}
	none := "No workspaces yet. Run `systole init` in a folder that an agent should watch."
	if c.Search != "" {
		none = fmt.Sprintf("No workspace matches %q.", c.Search)
	}
	return printList(s, all, none, "WORKSPACE,STATE,NEXT BEAT,MODEL,DIRECTORY", func(w heartbeat.Listing) []string {
		return []string{w.ID, string(w.NextRun.State), countdown(w.NextRun), w.Model, orZero(w.DefaultCwd)}
	})
}

type showCmd struct{ where }

func (showCmd) Help() string {
	return `Examples:

	systole show docs
	systole show --json | jq .config`
}

func (c showCmd) call(ctx context.Context, s *session) error {
	w, err := c.find(ctx, s)
	if err != nil {
		return err
	}
	return s.show(ctx, w.ID)
}

// overview is all that show tells of a workspace.
type overview struct {
	Workspace heartbeat.Workspace `json:"workspace"`
	Config    heartbeat.Config    `json:"config"`
	NextRun   heartbeat.NextRun   `json:"nextRun"`
	LastRun   *heartbeat.Run      `json:"lastRun"`

	models modelList
}

func (s *session) show(ctx context.Context, id string) (err error) {
	var o overview
	if o.Workspace, err = s.api.Workspace(ctx, id); err != nil {
		return err
	}
	if o.Config, err = s.api.Config(ctx, id); err != nil {
		return err
	}
	if o.NextRun, err = s.api.NextRun(ctx, id); err != nil {
		return err
	}
	if o.models, err = fetch[modelList](ctx, s.api, "/models"); err != nil {
		return err
	}
	last, err := s.latestRun(ctx, id)
	if err != nil {
		return err
	} else if last.ID != "" {
		o.LastRun = &last
	}
	if !o.Config.Enabled && !s.JSON {
		defer s.notef("Switch it on with `systole enable %s`.\n", id)
	}
	return s.result(o, "%s", o.table())
}

func (o overview) table() table {
	w, c := o.Workspace, o.Config
	models := append([]string{cmp.Or(c.Model, o.models.Default+" (the server's default)")}, c.FallbackModels...)
	rows := table{
		{"Workspace", w.ID},
		{"State", fmt.Sprintf("%s. %s", o.NextRun.State, prospect(o.NextRun))},
		{"Schedule", schedule(c)},
		{"Directory", cmp.Or(orZero(w.DefaultCwd), "an empty folder of its own")},
		{"Task", cmp.Or(c.TaskPrompt, "the checklist in HEARTBEAT.md")},
		{"Model", strings.Join(models, ", then ")},
		{"Tools", cmp.Or(strings.Join(w.Tools, ", "), "none")},
		{"Gate", watched(c)},
		{"When busy", whenBusy(c)},
		{"Budget", caps(c.Budget)},
	}
	if w.BudgetCeiling != nil {
		rows = append(rows, []string{"Ceiling", caps(*w.BudgetCeiling)})
	}
	notify := cmp.Or(strings.Join(c.Notify, ", "), "the inbox, and the server's default channels if it has any")
	if c.Deliver == heartbeat.DeliverAlways {
		notify += "; every run's answer is sent"
	}
	rows = append(rows, []string{"Notify", notify})
	if run := o.LastRun; run != nil {
		rows = append(rows, []string{"Last run", strings.TrimSuffix(fmt.Sprintf("%s, %s: %s", verdict(*run), ago(run.TriggeredAt), gist(*run)), ": ")})
	}
	return rows
}

func whenBusy(c heartbeat.Config) string {
	switch {
	case !c.InactiveOnly:
		return "runs beside other agents"
	case c.WhenBusy == heartbeat.WhenBusyWait:
		return "waits until other agents are done"
	}
	return "skips its beats while another agent works"
}

func watched(c heartbeat.Config) string {
	g := c.Gate
	if g == nil {
		return "none, so every beat runs"
	}
	var parts []string
	for _, probe := range g.Probes {
		parts = append(parts, "probe "+probe)
	}
	parts = append(parts, g.Files...)
	if g.Git {
		parts = append(parts, "git")
	}
	if g.Command != "" {
		parts = append(parts, "the output of `"+g.Command+"`")
	}
	words := "runs on a change in " + strings.Join(parts, ", ")
	if g.MaxQuietHours > 0 && !c.WakeOnly {
		words += fmt.Sprintf(", or after %g quiet hours", g.MaxQuietHours)
	}
	return words
}

func caps(b heartbeat.Budget) string {
	var parts []string
	for i, usd := range []*float64{b.RunUSD, b.DayUSD, b.MonthUSD} {
		if usd != nil {
			parts = append(parts, text.Dollars(*usd)+" a "+[]string{"run", "day", "month"}[i])
		}
	}
	if b.DayTokens != nil {
		parts = append(parts, fmt.Sprintf("%d tokens a day", *b.DayTokens))
	}
	return cmp.Or(strings.Join(parts, ", "), "no cap")
}
