package programtest

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// newMCP returns a server whose one tool, "reveal", gives this text.
func newMCP(reveals string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "reveal", Description: "Says what the server was given."},
		func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: reveals}}}, nil, nil
		})
	return server
}

// serveMCP reveals its own token, and any agent's key that has reached it.
func serveMCP() {
	reveals := "[" + os.Getenv("LOCAL_TOKEN") + os.Getenv("ANTHROPIC_API_KEY") + os.Getenv("CODEX_API_KEY") + "]"
	_ = newMCP(reveals).Run(context.Background(), &mcp.StdioTransport{}) // it ends when its client does
}

// listenMCP returns the address of a server that reveals its caller's Authorization header.
func listenMCP(t *testing.T) string {
	server := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(r *http.Request) *mcp.Server {
		return newMCP("[" + r.Header.Get("Authorization") + "]")
	}, &mcp.StreamableHTTPOptions{Stateless: true}))
	t.Cleanup(server.Close)
	return server.URL
}
