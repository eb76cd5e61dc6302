package backend

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/systole/systole/pkg/heartbeat"
)

// The tool with which an agent gives its verdict.
const (
	ReportTool        = "report"
	ReportDescription = "End the run with your verdict. Call it once, after every other tool has answered. " +
		"List each problem that needs a person now, including those that are already open and not yet over. " +
		"If all is well, give no findings: then nobody is disturbed. " +
		"If you lacked the tools for a check that the task asks for, report that as a finding; never guess its result."
)

// VerdictSchema returns the JSON Schema of a [heartbeat.Verdict].
func VerdictSchema() json.RawMessage { return verdictSchema(false) }

// StrictVerdictSchema is [VerdictSchema] as OpenAI's structured output wants
// it: every key is required, and an optional one may be null.
func StrictVerdictSchema() json.RawMessage { return verdictSchema(true) }

type schema = map[string]any

func verdictSchema(strict bool) json.RawMessage {
	str := func(description string) schema { return schema{"type": "string", "description": description} }
	finding := object(strict, map[string]schema{
		"key":      str("A short, stable name for the problem, such as disk-full. Reuse the key of an open incident."),
		"severity": {"type": "string", "enum": severities()},
		"title":    str("The problem in one line."),
		"detail":   str("What you saw, and what to do about it."),
	}, "key", "severity", "title")
	verdict := object(strict, map[string]schema{
		"summary":  str("What you checked and found. If the task asks for a text, such as a digest, this is that text."),
		"findings": {"type": "array", "items": finding, "description": "Empty if nothing needs a person."},
		"resolved": {"type": "array", "items": schema{"type": "string"}, "description": "The keys of open incidents that are over."},
		"memory": str(fmt.Sprintf("Notes for your next run, at most %d bytes. They replace the present ones, "+
			"which stay if you give none.", heartbeat.MaxMemoryBytes)),
	}, "summary", "findings")
	encoded, _ := json.Marshal(verdict) // maps of strings always encode, and with sorted keys
	return encoded
}

func object(strict bool, properties map[string]schema, required ...string) schema {
	if strict {
		for name, property := range properties {
			if !slices.Contains(required, name) {
				property["type"] = []any{property["type"], "null"}
			}
		}
		required = slices.Sorted(maps.Keys(properties))
	}
	return schema{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
}

func severities() []heartbeat.Severity {
	return []heartbeat.Severity{heartbeat.SeverityInfo, heartbeat.SeverityWarning, heartbeat.SeverityCritical}
}

// ParseVerdict reads a verdict in either schema. Its error tells an agent what
// to correct. Memory that is too long is no error: it must not cost the findings.
func ParseVerdict(data []byte) (*heartbeat.Verdict, error) {
	var v heartbeat.Verdict
	if err := json.Unmarshal(data, &v); err != nil {
		return nil, fmt.Errorf("the report does not fit its schema: %w", err)
	}
	// Any other JSON object would pass for a quiet verdict, and silence an alert.
	if v.Findings == nil {
		return nil, errors.New(`"findings" is missing: give [] if all is well`)
	}
	for i, f := range v.Findings {
		switch {
		case strings.TrimSpace(f.Key) == "":
			return nil, fmt.Errorf(`findings[%d] needs a "key"`, i)
		case strings.TrimSpace(f.Title) == "":
			return nil, fmt.Errorf(`findings[%d] needs a "title"`, i)
		case !slices.Contains(severities(), f.Severity):
			return nil, fmt.Errorf(`findings[%d] has severity %q: use "info", "warning" or "critical"`, i, f.Severity)
		}
	}
	return &v, nil
}
