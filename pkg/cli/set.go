package cli

import (
	"context"
	"fmt"

	"github.com/systole/systole/pkg/client"
	"github.com/systole/systole/pkg/heartbeat"
)

type setCmd struct {
	where
	changeArgs
	Create bool `help:"Make the workspace if there is none. It then works in an empty folder of its own."`
}

func (setCmd) Help() string {
	return `A list is separated by commas or written in JSON, null clears a field, and a dot reaches into one.
'systole show --json' shows every field. If one change is refused, none is kept.

Examples:

	systole set --every 2h --model anthropic/claude-haiku-4-5
	systole set digest --cron '0 9 * * 1-5' --timezone Europe/Berlin deliver=always budget.monthUsd=10
	systole set gate.git=true gate.files='docs/**,README.md'
	systole set activeHours.start=08:00 activeHours.end=22:00
	systole set shop --create --task 'Say why the shop is down.' gate.probes=shop enabled=true`
}

func (c setCmd) call(ctx context.Context, s *session) error {
	named, ch, err := c.parse(c.Workspace)
	if err != nil {
		return err
	}
	if len(ch.config)+len(ch.workspace) == 0 && !c.Create {
		return usagef("say what to change, as in --every 1h or budget.dayUsd=2; see systole set --help")
	}
	w, err := where{named}.find(ctx, s)
	id, old := w.ID, &w
	switch missing := heartbeat.CodeOf(err) == heartbeat.CodeNotFound; {
	case missing && c.Create:
		id, old = named, nil
	case missing:
		return fmt.Errorf("there is no workspace %q; `systole list` shows them, and --create makes one", named)
	case err != nil:
		return err
	}
	if err := ch.save(ctx, s, id, old); err != nil {
		return err
	}
	return s.show(ctx, id)
}

type enableCmd struct{ where }

func (enableCmd) Help() string {
	return `The first beat is one interval later; 'systole run' gives one now.

Example:

	systole enable docs`
}

func (c enableCmd) call(ctx context.Context, s *session) error {
	return s.setEnabled(ctx, c.where, true, "Enabled")
}

type disableCmd struct{ where }

func (disableCmd) Help() string {
	return `A run in flight finishes; 'systole stop' ends it.

Example:

	systole disable docs`
}

func (c disableCmd) call(ctx context.Context, s *session) error {
	return s.setEnabled(ctx, c.where, false, "Disabled")
}

func (s *session) setEnabled(ctx context.Context, at where, enabled bool, done string) error {
	w, err := at.find(ctx, s)
	if err != nil {
		return err
	}
	if _, err := s.api.SetConfig(ctx, w.ID, client.Fields{"enabled": enabled}); err != nil {
		return err
	}
	next, err := s.api.NextRun(ctx, w.ID)
	if err != nil {
		return err
	}
	return s.result(next, "%s %s. %s\n", done, w.ID, prospect(next))
}
