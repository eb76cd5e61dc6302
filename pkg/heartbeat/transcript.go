package heartbeat

import "encoding/json"

// Transcript is a part of a run's conversation, in rising order.
type Transcript struct {
	Chunks    []Entry `json:"chunks"`
	LatestSeq int64   `json:"latestSeq"`
	// HistoryEpoch is always 0: a run's history is never rewritten.
	HistoryEpoch int `json:"historyEpoch"`
}

// Entry is a chunk in its place. Seq starts at 1 and has no gaps.
type Entry struct {
	Seq   int64 `json:"seq"`
	Role  Role  `json:"role"`
	Chunk Chunk `json:"chunk"`
}

// Role is who produced a chunk.
type Role string

// The roles in a transcript.
const (
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
	RoleTool      Role = "tool"
)

// ChunkType says which fields of a [Chunk] are set.
type ChunkType string

// The types of chunk.
const (
	ChunkText       ChunkType = "text"        // Text
	ChunkThinking   ChunkType = "thinking"    // Text
	ChunkToolCall   ChunkType = "tool-call"   // ToolCallID, ToolName, Input
	ChunkToolResult ChunkType = "tool-result" // ToolCallID, ToolName, Content, IsError
	ChunkError      ChunkType = "error"       // Message
)

// Chunk is a piece of a conversation. Text chunks in a row belong together.
type Chunk struct {
	Type       ChunkType       `json:"type"`
	Text       string          `json:"text,omitempty"`
	ToolCallID string          `json:"toolCallId,omitempty"`
	ToolName   string          `json:"toolName,omitempty"`
	Input      json.RawMessage `json:"input,omitempty"`
	Content    string          `json:"content,omitempty"`
	IsError    bool            `json:"isError,omitempty"`
	Message    string          `json:"message,omitempty"`
}

// MarshalJSON implements [json.Marshaler]. A tool result always has its content and isError.
func (c Chunk) MarshalJSON() ([]byte, error) {
	type fields Chunk
	if c.Type != ChunkToolResult {
		return json.Marshal(fields(c))
	}
	return json.Marshal(struct {
		fields
		Content string `json:"content"`
		IsError bool   `json:"isError"`
	}{fields(c), c.Content, c.IsError})
}
