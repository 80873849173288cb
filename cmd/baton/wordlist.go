package main

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

// wordLists lets flags take several words, as vLLM's do: --goodput ttft:500 tpot:50.
// pflag sees all but the first as arguments, so each flag notes how many came before it.
type wordLists struct {
	flags *pflag.FlagSet
	uses  []wordListUse
}

type wordListUse struct {
	name        string
	value       pflag.Value
	argsEarlier int
}

type wordList struct {
	pflag.Value
	lists *wordLists
	name  string
}

func (l wordList) Set(word string) error {
	l.lists.uses = append(l.lists.uses, wordListUse{l.name, l.Value, l.lists.flags.NArg()})
	return l.Value.Set(word)
}

// allow applies to flags that are already registered.
func (l *wordLists) allow(flags *pflag.FlagSet, names ...string) {
	l.flags = flags
	for _, name := range names {
		flag := flags.Lookup(name)
		flag.Value = wordList{flag.Value, l, name}
	}
}

// claim gives each pair among args to the flag before it, and returns the other arguments.
func (l *wordLists) claim(args []string) (rest []string, err error) {
	for i, arg := range args {
		var owner wordListUse
		for _, use := range l.uses {
			if use.argsEarlier <= i {
				owner = use
			}
		}
		if owner.value == nil || !strings.ContainsAny(arg, ":=") {
			rest = append(rest, arg)
		} else if err := owner.value.Set(arg); err != nil {
			return nil, fmt.Errorf("--%s: %w", owner.name, err)
		}
	}
	return rest, nil
}

// pairs is a flag of KEY=VALUE words.
type pairs map[string]string

func (p pairs) Set(word string) error {
	key, value, found := strings.Cut(word, "=")
	key = strings.TrimSpace(key)
	if !found || key == "" {
		return fmt.Errorf("expected KEY=VALUE")
	}
	p[key] = strings.TrimSpace(value)
	return nil
}

func (pairs) String() string { return "" }

func (pairs) Type() string { return "KEY=VALUE..." }
