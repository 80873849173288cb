package workload

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
)

type column int

const (
	timeColumn column = iota
	inputColumn
	outputColumn
	hashColumn
	textColumn
	sessionColumn
	delayColumn
	modelColumn
	columnCount
)

// usualNames are those of Mooncake, AIPerf, Azure, BurstGPT and OpenAI's usage, made plain.
var usualNames = map[string]column{
	"timestamp":   timeColumn,
	"inputlength": inputColumn, "inputtokens": inputColumn, "contexttokens": inputColumn, "requesttokens": inputColumn, "prompttokens": inputColumn,
	"outputlength": outputColumn, "outputtokens": outputColumn, "generatedtokens": outputColumn, "responsetokens": outputColumn, "completiontokens": outputColumn,
	"hashids": hashColumn, "textinput": textColumn, "sessionid": sessionColumn, "delay": delayColumn, "model": modelColumn,
}

// labels are the names that a user has given to columns. Each replaces the usual ones.
type labels [columnCount]string

// labelFlags set labels.
var labelFlags = labels{
	timeColumn: "timed-trace-label-timestamp", inputColumn: "timed-trace-label-input-length",
	outputColumn: "timed-trace-label-output-length", hashColumn: "timed-trace-label-hash-ids",
}

func (l *labels) columnNamed(name string) (column, bool) {
	for c, label := range l {
		if label != "" && strings.EqualFold(label, strings.Trim(name, `" `)) {
			return column(c), true
		}
	}
	c, known := usualNames[string(plainName([]byte(name)))]
	return c, known && l[c] == ""
}

// plainName drops case, spaces and punctuation.
func plainName(name []byte) []byte {
	return bytes.Map(func(r rune) rune {
		if unicode.IsLetter(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// row is one request of a trace, as text.
type row [columnCount]cell

// A cell has no name if the file lacks its column, and no value if it is blank.
type cell struct{ name, value string }

func (r *row) set(c column, name, value string) error {
	switch old := r[c]; {
	case old.value == "":
		r[c] = cell{name, value}
	case value != "" && value != old.value && labelFlags[c] != "":
		return fmt.Errorf("%.40q and %.40q have the same meaning and differ; --%s picks one", min(old.name, name), max(old.name, name), labelFlags[c])
	}
	return nil
}
