package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/uuid"

	"github.com/systole/systole/pkg/heartbeat"
)

const (
	// shortIDLength counts from the end, because ids start with their time.
	shortIDLength = 8
	// shortIDReach is how many of the newest items a short id is looked for in.
	shortIDReach = 1000
)

var (
	errNowhere = usagef("this directory belongs to no workspace; name one (`systole list` shows them), or make one here with `systole init`")
	errBoth    = usagef("name a workspace or give --all, not both")
)

// where is the argument of a command that acts on one workspace.
type where struct {
	Workspace string `arg:"" optional:"" predictor:"workspace" help:"The workspace. By default, the one whose directory you are in."`
}

// id returns the workspace's id, without asking whether one that was named exists.
func (w where) id(ctx context.Context, s *session) (string, error) {
	if w.Workspace != "" {
		return w.Workspace, nil
	}
	dir, err := realDir(".")
	if err != nil {
		return "", err
	}
	all, err := collect(s.api.Workspaces(ctx, ""), 0)
	if heartbeat.CodeOf(err) == heartbeat.CodeForbidden {
		return "", usagef("name the workspace, since it cannot be looked up: %w", err)
	} else if err != nil {
		return "", err
	}
	for ; ; dir = filepath.Dir(dir) {
		switch ids := workingIn(all, dir); {
		case len(ids) == 1:
			return ids[0], nil
		case len(ids) > 1:
			return "", usagef("several workspaces work in %s; name one of %s", dir, strings.Join(ids, ", "))
		case dir == filepath.Dir(dir):
			return "", errNowhere
		}
	}
}

// find returns the workspace. The server would take a misspelt name for a new one.
func (w where) find(ctx context.Context, s *session) (heartbeat.Workspace, error) {
	id, err := w.id(ctx, s)
	if err != nil {
		return heartbeat.Workspace{}, err
	}
	found, err := s.api.Workspace(ctx, id)
	if heartbeat.CodeOf(err) == heartbeat.CodeNotFound {
		err = fmt.Errorf("%w; `systole list` shows them, and `systole init` makes one", err)
	}
	return found, err
}

// scope is the argument of a list, which outside every workspace covers them all.
type scope struct {
	where
	All bool `short:"a" help:"Cover every workspace, also inside the directory of one."`
}

// narrow returns the id of the workspace to list, or "" for all.
func (sc scope) narrow(ctx context.Context, s *session) (string, error) {
	if sc.All {
		if sc.Workspace != "" {
			return "", errBoth
		}
		return "", nil
	}
	w, err := sc.find(ctx, s)
	if errors.Is(err, errNowhere) {
		return "", nil
	}
	if err == nil && sc.Workspace == "" && !s.JSON {
		s.notef("Only the workspace %s; --all covers every one.\n", w.ID)
	}
	return w.ID, err
}

func realDir(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// workingIn returns the workspaces that have this directory, under whatever name.
func workingIn(all []heartbeat.Listing, dir string) (ids []string) {
	here, err := os.Stat(dir)
	if err != nil {
		return nil
	}
	for _, w := range all {
		if there, err := os.Stat(orZero(w.DefaultCwd)); err == nil && os.SameFile(here, there) {
			ids = append(ids, w.ID)
		}
	}
	return ids
}

// collect returns the first limit items, or all for 0.
func collect[T any](items iter.Seq2[T, error], limit uint) (list []T, err error) {
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		if list = append(list, item); uint(len(list)) == limit {
			break
		}
	}
	return list, nil
}

func shortID(id string) string { return id[max(len(id)-shortIDLength, 0):] }

// byID returns the item that has this id, whole or as tables shorten it.
func byID[T any](items iter.Seq2[T, error], idOf func(T) string, kind, id string) (found T, err error) {
	seen, matches := 0, 0
	for item, err := range items {
		if err != nil || idOf(item) == id {
			return item, err
		} else if shortID(idOf(item)) == id {
			found, matches = item, matches+1
		}
		if seen++; seen == shortIDReach && uuid.Validate(id) != nil {
			break
		}
	}
	if matches == 0 {
		return found, fmt.Errorf("there is no recent %s %q", kind, id)
	} else if matches > 1 {
		return found, fmt.Errorf("more than one %s ends in %q; give the whole id, which --json shows", kind, id)
	}
	return found, nil
}

// whichRun is the arguments of a command that acts on one run.
type whichRun struct {
	where
	RunID string `arg:"" optional:"" name:"run" help:"The run's id, whole or as 'systole runs' shows it. By default, the latest."`
}

// findRun returns the run, or one without an id if the workspace has none.
func (r whichRun) findRun(ctx context.Context, s *session) (heartbeat.Run, error) {
	idOf := func(run heartbeat.Run) string { return run.ID }
	w, err := r.find(ctx, s)
	switch {
	case heartbeat.CodeOf(err) == heartbeat.CodeNotFound && r.RunID == "":
		// A lone argument that is no workspace may be a run.
		if run, runErr := byID(s.api.Runs(ctx, "", ""), idOf, "run", r.Workspace); runErr == nil {
			return run, nil
		}
		return heartbeat.Run{}, err
	case errors.Is(err, errNowhere):
		return heartbeat.Run{}, usagef("name a workspace or a run; `systole runs --status running` shows those in flight")
	case err != nil:
		return heartbeat.Run{}, err
	case uuid.Validate(r.RunID) == nil:
		detail, err := s.api.Run(ctx, w.ID, r.RunID)
		return detail.Run, err
	case r.RunID != "":
		return byID(s.api.Runs(ctx, w.ID, ""), idOf, "run", r.RunID)
	}
	return s.latestRun(ctx, w.ID)
}

// latestRun returns a run without an id if the workspace has none.
func (s *session) latestRun(ctx context.Context, id string) (heartbeat.Run, error) {
	for run, err := range s.api.Runs(ctx, id, "") {
		return run, err
	}
	return heartbeat.Run{WorkspaceID: id}, nil
}
