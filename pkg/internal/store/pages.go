package store

// CountWorkspaces returns how many workspaces there are.
func (r Reader) CountWorkspaces() (int, error) {
	n, _, err := one(r, column[int], `SELECT count(*) FROM pulses`)
	return n, err
}

// CountOpenIncidents returns how many incidents a workspace has open. With no workspace it counts them all.
func (r Reader) CountOpenIncidents(workspaceID string) (int, error) {
	query, args := `SELECT count(*) FROM incidents WHERE resolved_at IS NULL`, []any{}
	if workspaceID != "" {
		query, args = query+` AND workspace_id = ?`, append(args, workspaceID)
	}
	n, _, err := one(r, column[int], query, args...)
	return n, err
}
