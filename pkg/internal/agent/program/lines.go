package program

import "bytes"

// maxLine bounds one line of a CLI's output. One that carries an image can be
// several megabytes long.
const maxLine = 32 << 20

// Lines is a writer that hands on whole lines, and skips one that is too long.
type Lines struct {
	// Handle gets each line with its line end, and must not keep it.
	Handle func(line []byte)

	partial  []byte
	skipping bool
}

func (l *Lines) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		if l.skipping = l.skipping || len(l.partial)+len(piece) > maxLine; !l.skipping {
			l.partial = append(l.partial, piece...)
		}
		if piece[len(piece)-1] == '\n' {
			l.Flush()
		}
	}
	return len(p), nil
}

// Flush hands on a last line that has no line end.
func (l *Lines) Flush() {
	if len(l.partial) > 0 && !l.skipping {
		l.Handle(l.partial)
	}
	l.partial, l.skipping = nil, false
}
