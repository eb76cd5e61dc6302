package client

import (
	"context"
	"iter"
	"math"
	"net/http"
	"net/url"
	"time"

	"github.com/systole/systole/pkg/heartbeat"
)

// Fields holds the fields to change, by their JSON names. Others keep their
// values, and nil clears one that is nullable.
type Fields map[string]any

func workspacePath(id string) string { return "/workspaces/" + url.PathEscape(id) }

func heartbeatPath(id string) string { return workspacePath(id) + "/heartbeat" }

// Workspaces lists by id the workspaces whose id or title contains search. An error ends the list.
func (c *Client) Workspaces(ctx context.Context, search string) iter.Seq2[heartbeat.Listing, error] {
	return list[heartbeat.Listing](ctx, c, "/workspaces", map[string]string{"q": search, "limit": "1000"}, "workspaces")
}

// Workspace returns a workspace.
func (c *Client) Workspace(ctx context.Context, id string) (heartbeat.Workspace, error) {
	return call[heartbeat.Workspace](ctx, c, http.MethodGet, workspacePath(id), nil)
}

// SetWorkspace creates a workspace, or changes its title, defaultCwd, tools, allow or budgetCeiling.
func (c *Client) SetWorkspace(ctx context.Context, id string, changes Fields) (heartbeat.Workspace, error) {
	return call[heartbeat.Workspace](ctx, c, http.MethodPut, workspacePath(id), changes.body())
}

// DeleteWorkspace stops a workspace's run, revokes its tokens, and removes it with its history.
func (c *Client) DeleteWorkspace(ctx context.Context, id string) error {
	return c.Do(ctx, http.MethodDelete, workspacePath(id), nil, nil)
}

// SetActivity says that an agent works in a workspace, for at most an hour from now. Call it again to renew that.
func (c *Client) SetActivity(ctx context.Context, id, agent string, ttl time.Duration) error {
	lease := Fields{"status": "active", "ttlSeconds": math.Ceil(ttl.Seconds())}
	return c.Do(ctx, http.MethodPut, workspacePath(id)+"/activity/"+url.PathEscape(agent), lease, nil)
}

// EndActivity says that an agent is idle again.
func (c *Client) EndActivity(ctx context.Context, id, agent string) error {
	return c.Do(ctx, http.MethodDelete, workspacePath(id)+"/activity/"+url.PathEscape(agent), nil, nil)
}

// Config returns a heartbeat's config: the defaults for a workspace that was never set.
func (c *Client) Config(ctx context.Context, id string) (heartbeat.Config, error) {
	return call[heartbeat.Config](ctx, c, http.MethodGet, heartbeatPath(id), nil)
}

// SetConfig changes fields of a [heartbeat.Config], and returns the whole. It creates the workspace if need be.
func (c *Client) SetConfig(ctx context.Context, id string, changes Fields) (heartbeat.Config, error) {
	return call[heartbeat.Config](ctx, c, http.MethodPut, heartbeatPath(id), changes.body())
}

// Preview shows what a run would be sent if the changes, which may be nil, were saved. It calls no model.
func (c *Client) Preview(ctx context.Context, id string, changes Fields) (heartbeat.Preview, error) {
	return call[heartbeat.Preview](ctx, c, http.MethodPost, heartbeatPath(id)+"/preview", changes.body())
}

// NextRun says when a heartbeat fires next, or why it does not.
func (c *Client) NextRun(ctx context.Context, id string) (heartbeat.NextRun, error) {
	return call[heartbeat.NextRun](ctx, c, http.MethodGet, heartbeatPath(id)+"/next-run", nil)
}

// Wake has an enabled heartbeat run now, or as soon as it may. The text, which may be empty, reaches the agent.
func (c *Client) Wake(ctx context.Context, id, text string) (heartbeat.WakeReply, error) {
	return call[heartbeat.WakeReply](ctx, c, http.MethodPost, heartbeatPath(id)+"/wake", Fields{"text": text})
}

// body keeps a nil map from being sent as null.
func (f Fields) body() Fields {
	if f == nil {
		return Fields{}
	}
	return f
}
