package cli

import (
	"fmt"
	"strings"

	"github.com/systole/systole/pkg/heartbeat"
	"github.com/systole/systole/pkg/internal/text"
)

// foldedLines is how much of a tool's result is shown unless all is asked for.
const foldedLines = 5

// narrator prints a transcript as it arrives.
type narrator struct {
	s *session
	// verbose adds the task, the reasoning, and tool calls and results in whole.
	verbose bool
	// streaming is the type of the text that the last entry left open, if it did.
	streaming heartbeat.ChunkType
	midLine   bool
}

func (n *narrator) tell(e heartbeat.Entry) {
	switch c := e.Chunk; {
	case e.Role == heartbeat.RoleUser:
		if n.verbose {
			n.block("Task\n" + indent(c.Text) + "\n")
		}
	case c.Type == heartbeat.ChunkText:
		n.stream(c, "")
	case c.Type == heartbeat.ChunkThinking:
		if n.verbose {
			n.stream(c, "(thinking) ")
		}
	case c.Type == heartbeat.ChunkToolCall:
		call := c.ToolName + " " + string(c.Input)
		if !n.verbose {
			call = text.Line(call, maxCellBytes)
		}
		n.block("> " + call)
	case c.Type == heartbeat.ChunkToolResult:
		n.block(indent(n.fold(c)))
	case c.Type == heartbeat.ChunkError:
		n.block("Error: " + c.Message)
	}
}

func (n *narrator) fold(result heartbeat.Chunk) string {
	content := strings.TrimRight(printable(result.Content), "\n")
	if result.IsError {
		content = "Error: " + content
	}
	if n.verbose {
		return content
	}
	lines := strings.Split(content, "\n")
	if more := len(lines) - foldedLines; more > 1 {
		lines = append(lines[:foldedLines], fmt.Sprintf("… %d more lines", more))
	}
	for i, line := range lines {
		if len(line) > maxCellBytes {
			lines[i] = text.Line(line, maxCellBytes)
		}
	}
	return strings.Join(lines, "\n")
}

func (n *narrator) stream(c heartbeat.Chunk, label string) {
	if n.streaming != c.Type {
		n.end()
		c.Text = label + c.Text
	}
	n.s.printf("%s", c.Text)
	n.streaming, n.midLine = c.Type, !strings.HasSuffix(c.Text, "\n")
}

func (n *narrator) block(lines string) {
	n.end()
	n.s.printf("%s\n", lines)
}

// end closes the line that streamed text has left open.
func (n *narrator) end() {
	if n.midLine {
		n.s.printf("\n")
	}
	n.streaming, n.midLine = "", false
}

func indent(lines string) string {
	var out strings.Builder
	for line := range strings.Lines(strings.TrimRight(lines, "\n")) {
		if line != "\n" {
			out.WriteString("  ")
		}
		out.WriteString(line)
	}
	return out.String()
}
