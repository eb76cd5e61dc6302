package settings

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

func load(t *testing.T, content string) (Settings, error) {
	path := filepath.Join(t.TempDir(), "systole.toml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := Load(path)
	s.Path = ""
	return s, err
}

const whole = `default_model = "work/m"
default_notify = ["ops"]
[providers.work]
kind = "anthropic"
[prices."work/m"]
input = 1
output = 5.5
[channels.ops]
url_env = "OPS_URL"
[mcp.files]
command = ["server", "stdio"]
[limits]
day_usd = 50
[plugins]
health_interval = "1m"
`

func TestAFileSetsWhatItNamesHoweverItWasSaved(t *testing.T) {
	s, err := load(t, whole)
	if err != nil {
		t.Fatal(err)
	}
	if s.Providers["work"].Name != "work" || *s.Prices["work/m"].Input != 1 || *s.Limits.DayUSD != 50 || s.Limits.MaxConcurrentRuns != 16 ||
		s.Plugins.HealthInterval.Duration != time.Minute || s.Plugins.HealthTimeout.Duration != 5*time.Second {
		t.Errorf("%+v", s)
	}
	if notepad, err := load(t, "\ufeff"+strings.ReplaceAll(whole, "\n", "\r\n")); err != nil || !reflect.DeepEqual(notepad, s) {
		t.Errorf("with a BOM and CRLF: %+v, %v", notepad, err)
	}
}

func TestAMistakeIsNamed(t *testing.T) {
	for content, want := range map[string]string{
		"\n[limits]\nmax_runs = 1":                     `line 3: unknown key "limits.max_runs"`,
		"default_model = haiku":                        "line 1",
		"\n[limits]\nday_usd = \"5\"":                  "line 3",
		"[limits]\nday_usd = nan":                      "limits.day_usd",
		"[limits]\nmax_concurrent_runs = 0":            "limits.max_concurrent_runs",
		"[limits]\nretention_days = 0":                 "limits.retention_days",
		"[plugins]\nhealth_timeout = \"soon\"":         `"soon" is not a length of time`,
		"[plugins]\nhealth_timeout = 5":                "time",
		"[providers.p]\nkind = \"magic\"":              "magic",
		"[prices.\"p/m\"]\ninput = 1":                  "both input and output",
		"[prices.m]\ninput = 1\noutput = 1":            "provider/id",
		"[channels.ops]":                               "url or url_env",
		"default_notify = [\"ops\"]":                   "channels.ops",
		"liveness_ping_url = \"example.test/my-ping\"": "liveness_ping_url",
	} {
		if _, err := load(t, content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}
