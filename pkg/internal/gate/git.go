package gate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/systole/systole/pkg/internal/workdir"
)

const markHead = "git.head"

type repository struct {
	// head is the branch and the commit.
	head  string
	dirty tree
}

func readGit(ctx context.Context, git workdir.Git) (*repository, error) {
	branch, err := git.Branch(ctx)
	if err != nil {
		return nil, err
	}
	commit, err := git.Head(ctx)
	if err != nil {
		return nil, err
	}
	dirty, err := git.Dirty(ctx)
	if err != nil {
		return nil, err
	}
	return &repository{fmt.Sprintf("%s at %.12s", branch, cmp.Or(commit, "no commit")), dirty}, nil
}

func (r *repository) mark(marks Marks) {
	marks[markHead] = r.head
	r.dirty.mark(marks, gitStatus)
}

func (r *repository) changes(seen Marks) (changes []string) {
	if was, ok := seen[markHead]; ok && was != r.head {
		changes = append(changes, fmt.Sprintf("Git HEAD moved from %s to %s.", was, r.head))
	}
	return append(changes, r.dirty.changes(seen, gitStatus)...)
}

// withEdits takes over the present status of each file that the run wrote,
// unless someone has edited or staged it since.
func (r *repository) withEdits(ctx context.Context, git workdir.Git, dir *workdir.Dir, edits tree) *repository {
	// The status is read before the contents, so that they vouch for it.
	now, err := git.Dirty(ctx)
	if err != nil {
		return r
	}
	dirty, buffer := maps.Clone(r.dirty), make([]byte, 32<<10)
	for name, wrote := range edits {
		state, err := hashFile(ctx, dir, name, buffer)
		switch {
		case err != nil || state != wrote || staged(now[name]) != staged(dirty[name]):
		case now[name] == "":
			delete(dirty, name)
		default:
			dirty[name] = now[name]
		}
	}
	return &repository{r.head, dirty}
}

// staged returns the status letter of the index, which writing a file cannot
// change, or "" if nothing is staged.
func staged(letters string) string {
	return strings.Trim(letters[:min(len(letters), 1)], " ?")
}
