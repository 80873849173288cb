package summary

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Table is the one way in which a benchmark shows figures.
type Table struct {
	Title   string   `yaml:"title,omitempty"`
	Columns []Column `yaml:"columns,flow"`
	Rows    []Row    `yaml:"rows"`
}

// Column labels a table's cells. Every cell under a unit is one number, or empty.
type Column struct {
	Label string `yaml:"label"`
	Unit  string `yaml:"unit,omitempty"`
	// Format is the fmt verb with which Add writes a cell. The default is %v.
	Format string `yaml:"-"`
}

// Row has its cells as they are shown, so that a figure keeps the precision that its benchmark gave it.
type Row []string

// MarshalYAML keeps a row on one line.
func (r Row) MarshalYAML() (any, error) {
	var node yaml.Node
	err := node.Encode([]string(r))
	node.Style = yaml.FlowStyle
	return node, err
}

// Add appends a row with a value for each column.
func (t *Table) Add(values ...any) {
	row := make(Row, len(values))
	for i, value := range values {
		row[i] = fmt.Sprintf(cmp.Or(t.Columns[i].Format, "%v"), value)
	}
	t.Rows = append(t.Rows, row)
}

func (t Table) validate() error {
	for _, row := range t.Rows {
		if len(row) != len(t.Columns) {
			return fmt.Errorf("the row %q has %d cells for %d columns", row, len(row), len(t.Columns))
		}
		for i, column := range t.Columns {
			if column.Unit != "" && isText(row[i]) {
				return fmt.Errorf("%q in the column %q is not one number", row[i], column.Label)
			}
		}
	}
	return nil
}

func isText(cell string) bool {
	_, err := strconv.ParseFloat(cell, 64)
	return err != nil && cell != ""
}

// Markdown aligns numbers to the right, and leaves out the columns that have only empty cells.
func (t Table) Markdown() string {
	lines := slices.Repeat([]string{"|"}, 2+len(t.Rows))
	for i, column := range t.Columns {
		if !slices.ContainsFunc(t.Rows, func(row Row) bool { return row[i] != "" }) {
			continue
		}
		label, rule := column.Label, "--:|"
		if column.Unit != "" {
			label += " (" + column.Unit + ")"
		}
		if slices.ContainsFunc(t.Rows, func(row Row) bool { return isText(row[i]) }) {
			rule = "---|"
		}
		lines[0] += " " + label + " |"
		lines[1] += rule
		for j, row := range t.Rows {
			lines[2+j] += " " + row[i] + " |"
		}
	}
	if t.Title != "" {
		lines = slices.Insert(lines, 0, t.Title+":", "")
	}
	return strings.Join(lines, "\n") + "\n"
}
