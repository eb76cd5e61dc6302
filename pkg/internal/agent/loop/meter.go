package loop

import (
	"github.com/systole/systole/pkg/heartbeat"
	"github.com/systole/systole/pkg/internal/agent/backend"
)

const (
	// What a provider adds in tokens: its own instructions on tools, and the
	// markup around each tool, call and result.
	preambleTokens = 1024
	framingTokens  = 64

	// minOutputTokens is about the least in which a report fits.
	minOutputTokens = 256
	// deepOutputTokens leaves room for the reasoning of a high effort.
	deepOutputTokens = 32000
)

// meter knows the worst case of a conversation's next call. No token is shorter
// than a byte, so bytes bound whatever the provider has not counted yet.
type meter struct {
	input      int64
	lastOutput int64
	maxOutput  int64
}

func newMeter(api API, o Opening) meter {
	m := meter{input: preambleTokens + bound(o.System, o.Task), maxOutput: api.MaxOutputTokens}
	for _, tool := range o.Tools {
		m.input += bound(tool.Name, tool.Description, string(tool.Schema))
	}
	switch o.Effort {
	case heartbeat.EffortHigh, heartbeat.EffortXHigh, heartbeat.EffortMax:
		m.maxOutput = deepOutputTokens
	}
	return m
}

// worstCase takes the last reply's length as the least that is worth paying for.
func (m *meter) worstCase(model string) heartbeat.Call {
	return heartbeat.Call{
		Model: model, InputTokens: m.input,
		MaxOutputTokens: m.maxOutput, MinOutputTokens: min(max(m.lastOutput, minOutputTokens), m.maxOutput),
	}
}

func (m *meter) addReply(reply Reply) {
	m.lastOutput = reply.Usage.OutputTokens
	if counted := reply.Usage.Total() - m.lastOutput; counted > 0 {
		m.input = counted
	}
	said := bound(reply.Text)
	for _, call := range reply.Calls {
		said += bound(call.ID, call.Name, call.Input)
	}
	// The count covers reasoning that is not shown; the bytes cover a missing count.
	m.input += max(m.lastOutput, said)
}

func (m *meter) addResults(uses []backend.ToolUse) {
	for _, use := range uses {
		m.input += bound(use.ID, use.Output)
	}
}

func bound(parts ...string) int64 {
	tokens := int64(framingTokens)
	for _, part := range parts {
		tokens += int64(len(part))
	}
	return tokens
}
