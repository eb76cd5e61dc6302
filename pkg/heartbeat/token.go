package heartbeat

// Token is a credential of the API, without its secret.
type Token struct {
	ID   string    `json:"id"`
	Name string    `json:"name"`
	Role TokenRole `json:"role"`
	// WorkspaceID is set for the roles that reach one workspace.
	WorkspaceID *string `json:"workspaceId"`
	CreatedAt   Time    `json:"createdAt"`
}

// TokenRole says what a token may do.
type TokenRole string

// The roles of a token.
const (
	// AdminToken may do everything.
	AdminToken TokenRole = "admin"
	// OperatorToken may read everything, run, stop, pause and acknowledge incidents.
	OperatorToken TokenRole = "operator"
	// OwnerToken has the heartbeat, runs, activity and incidents of one workspace.
	OwnerToken TokenRole = "owner"
	// TriggerToken may wake one workspace and report its activity.
	TriggerToken TokenRole = "trigger"
)
