package main

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"gotest.tools/v3/assert"
	"gotest.tools/v3/golden"
)

const referenceHead = `<!-- Generated from cmd/baton by "make generate-docs". Do not edit. -->

# Commands

This page is generated from the program's help by ` + "`make generate-docs`. `baton help NAME`" + ` prints each section.

A mistake in a flag stops start-up with one line that names it. A *size* may have a suffix: 4k is 4,000 and 4K is 4,096,
and likewise for m, g and t. A *duration* is written as 30s or 2m. A switch is turned off with =false.

| Name | Purpose |
|---|---|
`

var (
	// codeOrMarkup matches text that is code already, a flag, a variable, or a character that Markdown would act on.
	codeOrMarkup = regexp.MustCompile("`[^`]*`|--[a-z][a-z0-9-]*|\\$[A-Z_]+|[|<*~]")
	cellGap      = regexp.MustCompile(`\s{2,}`)
)

func markdown(text string) string {
	return codeOrMarkup.ReplaceAllStringFunc(text, func(match string) string {
		if len(match) == 1 {
			return `\` + match
		}
		return "`" + strings.Trim(match, "`") + "`"
	})
}

// describe turns the indented paragraphs of a help text into tables.
func describe(help string) (text string) {
	for paragraph := range strings.SplitSeq(strings.TrimRight(help, "\n"), "\n\n") {
		if !strings.HasPrefix(paragraph, "  ") {
			text += "\n" + markdown(paragraph) + "\n"
			continue
		}
		text += "\n| Name | Meaning |\n|---|---|\n"
		for row := range strings.Lines(paragraph) {
			cells := cellGap.Split(strings.TrimSpace(row), 2)
			text += fmt.Sprintf("| `%s` | %s |\n", strings.ReplaceAll(cells[0], ", ", "`, `"), markdown(cells[1]))
		}
	}
	return text
}

func flagTable(flags *pflag.FlagSet) string {
	table := "\n| Flag | Type | Default | Meaning |\n|---|---|---|---|\n"
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		kind, usage := pflag.UnquoteUsage(flag)
		value := strings.Trim(flag.DefValue, "[]")
		// As in --help, a zero is left out. Where it has a meaning, the usage gives it.
		if slices.Contains([]string{"", "0", "0s", "false"}, value) {
			value = ""
		} else {
			value = "`" + value + "`"
		}
		table += fmt.Sprintf("| `--%s` | %s | %s | %s |\n", flag.Name, markdown(cmp.Or(kind, "switch")), value, markdown(usage))
	})
	return table
}

func TestReferenceIsFresh(t *testing.T) {
	root := rootCommand(nil)
	root.InitDefaultCompletionCmd()
	commands := slices.DeleteFunc(slices.Clone(root.Commands()), (*cobra.Command).IsAdditionalHelpTopicCommand)
	var index, sections string
	for _, cmd := range append(commands, helpTopics()...) {
		index += fmt.Sprintf("| [`%s`](#%s) | %s |\n", cmd.Name(), strings.ReplaceAll(cmd.CommandPath(), " ", "-"), markdown(cmd.Short))
		sections += "\n## " + cmd.CommandPath() + "\n"
		if cmd.Runnable() && !cmd.HasSubCommands() {
			sections += "\n`" + cmd.UseLine() + "`\n"
		}
		sections += describe(cmp.Or(cmd.Long, cmd.Short+"."))
		for _, sub := range cmd.Commands() {
			sections += "\n- `" + sub.CommandPath() + "`\n"
		}
		if cmd.HasExample() {
			sections += "\n```sh" + strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n") + "\n```\n"
		}
		if cmd.HasAvailableFlags() {
			sections += flagTable(cmd.Flags())
		}
	}
	page, err := filepath.Abs("../../docs/reference/commands.md")
	assert.NilError(t, err)
	golden.Assert(t, referenceHead+index+sections, page, "run make generate-docs")
}
