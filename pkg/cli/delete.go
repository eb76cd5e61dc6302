package cli

import (
	"bufio"
	"context"
	"errors"
	"os"
	"strings"

	"golang.org/x/term"
)

type deleteCmd struct {
	where
	Yes bool `short:"y" help:"Do not ask first."`
}

func (deleteCmd) Help() string {
	return `Its run is stopped and its tokens are revoked. A directory that you gave it is left as it is.

Example:

	systole delete docs --yes`
}

func (c deleteCmd) call(ctx context.Context, s *session) error {
	w, err := c.find(ctx, s)
	if err != nil {
		return err
	}
	if !c.Yes {
		if !term.IsTerminal(int(os.Stdin.Fd())) {
			return usagef("deleting %s removes its history for good; confirm with --yes", w.ID)
		}
		s.notef("Delete %s and its history for good? [y/N] ", w.ID)
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is a no
		if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
			return errors.New("nothing was deleted")
		}
	}
	if err := s.api.DeleteWorkspace(ctx, w.ID); err != nil {
		return err
	}
	return s.done("Deleted %s.\n", w.ID)
}
