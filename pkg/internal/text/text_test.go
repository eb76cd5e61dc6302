package text

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestDecodeGivesTheSameTextHoweverTheFileWasSaved(t *testing.T) {
	for name, file := range map[string]string{
		"plain":     "é\nb",
		"BOM, CRLF": "\xef\xbb\xbfé\r\nb",
		"CR":        "é\rb",
		"UTF-16LE":  "\xff\xfe\xe9\x00\r\x00\n\x00b\x00",
		"UTF-16BE":  "\xfe\xff\x00\xe9\x00\n\x00b",
	} {
		if got := Decode([]byte(file)); got != "é\nb" {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestClipFitsTheLimitAndKeepsCharactersWhole(t *testing.T) {
	long := strings.Repeat("日", 20)
	for limit := len(CutMark); limit < len(long); limit++ {
		got := Clip(long, limit)
		if len(got) > limit || !utf8.ValidString(got) || !strings.HasSuffix(got, CutMark) {
			t.Errorf("limit %d: got %q", limit, got)
		}
	}
	if got := Clip(long, len(long)); got != long {
		t.Errorf("text that fits became %q", got)
	}
}

func TestLineHasNoBreaksOrEscapes(t *testing.T) {
	if got := Line(" a\r\nBcc: b\x1b[2J\xff ", 100); got != "a Bcc: b [2J\uFFFD" {
		t.Errorf("got %q", got)
	}
}
