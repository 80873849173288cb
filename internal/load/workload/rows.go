package workload

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// eachRow reads JSON or CSV, whichever data is.
func (l *labels) eachRow(data []byte, use func(row) error) error {
	if bytes.HasPrefix(data, []byte("PAR1")) || bytes.HasPrefix(data, []byte("ARROW1")) {
		return errors.New("Parquet and Arrow files are not read; save the trace as JSON Lines or CSV") //nolint:staticcheck // it starts with a name
	}
	if text := bytes.TrimSpace(data); len(text) == 0 || (text[0] != '{' && text[0] != '[') {
		return l.eachCSVRow(data, use)
	}
	return eachJSON(data, func(record map[string]json.RawMessage) error {
		var r row
		for name, value := range record {
			c, known := l.columnNamed(name)
			if !known || string(value) == "null" {
				continue
			}
			text := string(value)
			_ = json.Unmarshal(value, &text) // what is not a string stays as it is written
			if c != textColumn {
				text = strings.TrimSpace(text)
			}
			if err := r.set(c, name, text); err != nil {
				return err
			}
		}
		return use(r)
	})
}

// header says where a CSV file's columns are.
type header struct {
	delimiter rune
	names     []string
	places    []place
}

type place struct {
	index  int
	column column
}

func (h header) has(c column) bool {
	return slices.ContainsFunc(h.places, func(p place) bool { return p.column == c })
}

// parseHeader splits a line by the delimiter that finds the most columns.
func (l *labels) parseHeader(line []byte) (best header) {
	for _, delimiter := range ",;\t|" {
		h := header{delimiter: delimiter, names: strings.Split(string(line), string(delimiter))}
		for index, name := range h.names {
			if c, known := l.columnNamed(name); known {
				h.places = append(h.places, place{index, c})
			}
		}
		if cmp.Or(cmp.Compare(len(h.places), len(best.places)), cmp.Compare(len(h.names), len(best.names))) > 0 {
			best = h
		}
	}
	return best
}

// eachCSVRow skips what stands above the header, such as a title.
func (l *labels) eachCSVRow(data []byte, use func(row) error) error {
	const maxTitleLines = 20
	refusal := errors.New("line 1: expected JSON Lines, or CSV with a header such as timestamp,input_length,output_length or TIMESTAMP,ContextTokens,GeneratedTokens")
	for number := 1; number <= maxTitleLines; number++ {
		var line []byte
		line, data, _ = bytes.Cut(data, []byte("\n"))
		if bytes.HasPrefix(line, []byte("{")) {
			return fmt.Errorf("line 1: JSON Lines cannot have other text above the first record, which is on line %d", number)
		}
		switch h := l.parseHeader(line); {
		case h.has(inputColumn) || h.has(textColumn):
			return h.eachRow(data, number, use)
		case h.has(timeColumn) || h.has(outputColumn):
			refusal = fmt.Errorf("line %d: %w", number, l.noInput())
		}
	}
	return refusal
}

func (l *labels) noInput() error {
	return fmt.Errorf("the input length is missing: there is no %q, and --%s names another column", cmp.Or(l[inputColumn], "input_length"), labelFlags[inputColumn])
}

func (h header) eachRow(body []byte, linesAbove int, use func(row) error) error {
	reader := csv.NewReader(bytes.NewReader(body))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = h.delimiter, -1, h.delimiter != '\t'
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return fmt.Errorf("line %d: %w", linesAbove+bad.StartLine, bad.Err)
		}
		if err := h.useCells(cells, use); err != nil {
			line, _ := reader.FieldPos(0)
			return fmt.Errorf("line %d: %w", linesAbove+line, err)
		}
	}
}

func (h header) useCells(cells []string, use func(row) error) error {
	for len(cells) > 0 && strings.TrimSpace(cells[len(cells)-1]) == "" {
		cells = cells[:len(cells)-1]
	}
	// A comment has a space after its #, which a spreadsheet's #N/A has not.
	if len(cells) == 0 || strings.HasPrefix(cells[0], "# ") {
		return nil
	}
	if len(cells) > len(h.names) {
		return fmt.Errorf("the row has %d values and the header %d; quote a value that holds %q", len(cells), len(h.names), h.delimiter)
	}
	cells = append(cells, make([]string, len(h.names)-len(cells))...)
	var r row
	for _, p := range h.places {
		name, value := strings.Trim(h.names[p.index], `" `), strings.TrimSpace(cells[p.index])
		// Files that were joined repeat their header.
		if p.column == inputColumn && strings.EqualFold(strings.TrimPrefix(value, "\ufeff"), name) {
			return nil
		}
		if err := r.set(p.column, name, value); err != nil {
			return err
		}
	}
	return use(r)
}
