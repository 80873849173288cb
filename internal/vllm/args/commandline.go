package args

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// readCommandLine follows argparse where that differs from pflag: underscores
// for dashes, --no-NAME, abbreviations, short names of several letters, and lists as separate words.
func (t *translator) readCommandLine(args []string) (settings []setting, operands []string, err error) {
	for len(args) > 0 {
		word := args[0]
		args = args[1:]
		if word == "--" {
			return settings, append(operands, args...), nil
		}
		if !isFlag(word) {
			operands = append(operands, word)
			continue
		}
		written, value, attached := strings.Cut(word, "=")
		if level, optimizes := strings.CutPrefix(word, "-O"); optimizes && !attached && level != "" {
			written, value, attached = "-O", level, true
		}
		s := t.newSetting(written)
		switch {
		case attached:
			s, err = t.withValue(s, value)
		case t.isSwitch(s.name):
		case len(args) == 0 || strings.HasPrefix(args[0], "--"):
			if t.knows(s.name) {
				err = fmt.Errorf("%s needs a value", written)
			}
		default:
			count := 1
			for slices.Contains(wordLists, s.name) && count < len(args) && !isFlag(args[count]) {
				count++
			}
			s.values, args = args[:count], args[count:]
		}
		if err != nil {
			return nil, nil, err
		}
		settings = append(settings, s)
	}
	return settings, operands, nil
}

func isFlag(word string) bool { return len(word) > 1 && word[0] == '-' }

// ExpandShortNames spells out names such as -tp, for a command that takes only some of vLLM's flags.
func ExpandShortNames(words []string) []string {
	expanded := slices.Clone(words)
	for i, word := range words {
		name, _, _ := strings.Cut(word, "=")
		if long, short := shortNames[name]; short {
			expanded[i] = "--" + long + word[len(name):]
		}
	}
	return expanded
}

// ExpandWordLists repeats a flag that takes a list before each of its further words.
func ExpandWordLists(words []string) (expanded []string) {
	var list string
	for i, word := range words {
		switch {
		case isFlag(word):
			list = strings.TrimPrefix(word, "--")
		case slices.Contains(wordLists, list) && !isFlag(words[i-1]):
			expanded = append(expanded, "--"+list)
		}
		expanded = append(expanded, word)
	}
	return expanded
}

// newSetting gives a flag or a key its usual name. --no-NAME is NAME with the value false.
func (t *translator) newSetting(written string) setting {
	written, path, _ := strings.Cut(written, ".")
	if long, short := shortNames[written]; short {
		return setting{name: long, path: path}
	}
	name := strings.ReplaceAll(strings.TrimLeft(written, "-"), "_", "-")
	if key, isKey := speculativeKeys[name]; isKey {
		return setting{name: "speculative-config", path: key}
	}
	if positive, negated := strings.CutPrefix(name, "no-"); negated && t.isSwitch(positive) {
		return setting{name: positive, values: []string{"false"}}
	}
	return setting{name: t.spellOut(name), path: path}
}

// spellOut completes a name that is the first words of only one flag, such as --tensor-parallel.
func (t *translator) spellOut(name string) string {
	names := slices.Collect(maps.Keys(rules))
	t.flags.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	names = slices.DeleteFunc(names, func(whole string) bool { return !strings.HasPrefix(whole, name+"-") })
	if t.knows(name) || len(names) != 1 {
		return name
	}
	return names[0]
}

// withValue also reads the ways in which YAML writes a switch.
func (t *translator) withValue(s setting, value string) (setting, error) {
	if t.isSwitch(s.name) {
		on, ok := switchValues[strings.ToLower(value)]
		if !ok {
			return s, fmt.Errorf("--%s must be true or false, got %q", s.name, value)
		}
		negated := len(s.values) > 0
		value = strconv.FormatBool(on != negated)
	}
	s.values = []string{value}
	return s, nil
}

var switchValues = map[string]bool{"true": true, "yes": true, "on": true, "1": true, "false": false, "no": false, "off": false, "0": false}

func (t *translator) isSwitch(name string) bool {
	if own := t.flags.Lookup(name); own != nil {
		return own.NoOptDefVal != ""
	}
	return rules[name].isSwitch
}

func (t *translator) knows(name string) bool {
	_, known := rules[name]
	return known || t.flags.Lookup(name) != nil
}
