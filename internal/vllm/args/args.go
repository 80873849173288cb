// Package args owns the translation of a `vllm serve` command line, with its
// --config file, into Baton's flags. No flag is dropped in silence: each is
// Baton's own, or idle and reported as such, or an error.
package args

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// Translation is a command line that the flags can parse.
type Translation struct {
	Args []string
	// Idle lists the flags that were given and have no effect, each with the reason.
	Idle []string
	// ModelAfter names the flag whose last word was taken for the model, if one was.
	ModelAfter string
}

// setting is one use of a flag.
type setting struct {
	// name is the long one, with dashes and with no "no-" in front.
	name string
	// path is what follows the name in a key of a JSON flag, such as a.b in --hf-overrides.a.b.
	path string
	// values is empty for a switch that is simply present.
	values []string
	// origin is the file and line, or empty for the command line.
	origin string
}

const (
	modelFlag  = "model"
	configFlag = "config"
)

// AddFlags declares the flags that Translate consumes, for help and completion.
func AddFlags(flags *pflag.FlagSet) {
	flags.String(modelFlag, "", "MODEL, as a flag")
	flags.String(configFlag, "", "YAML file of flags, as for vllm serve; the command line wins")
}

// Translate reads args, which follow the command's name. AddFlags must have been called.
func Translate(flags *pflag.FlagSet, args []string) (Translation, error) {
	t := translator{flags: flags}
	settings, operands, err := t.readCommandLine(args)
	if err != nil {
		return Translation{}, err
	}
	if settings, err = t.addConfig(settings); err != nil {
		return Translation{}, err
	}
	if settings, operands, err = t.takeModel(settings, operands); err != nil {
		return Translation{}, err
	}
	if settings, err = joinDotted(settings); err != nil {
		return Translation{}, err
	}
	if len(operands) > 0 {
		t.model = operands[0]
	}
	for _, s := range settings {
		if err := t.apply(s); err != nil {
			return Translation{}, fmt.Errorf("%s%w", s.origin, err)
		}
	}
	t.Args = slices.Concat(t.Args, []string{"--"}, operands)
	return t.Translation, nil
}

type translator struct {
	Translation
	flags *pflag.FlagSet
	model string
}

// addConfig replaces --config with the settings of its file that the command line lacks.
func (t *translator) addConfig(given []setting) ([]setting, error) {
	files, given := extract(given, configFlag)
	if len(files) == 0 {
		return given, nil
	}
	if len(files) > 1 {
		return nil, fmt.Errorf("--%s can be given only once", configFlag)
	}
	saved, err := t.readConfig(files[0].values[0])
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", configFlag, err)
	}
	saved = slices.DeleteFunc(saved, func(s setting) bool {
		return slices.ContainsFunc(given, func(g setting) bool { return g.name == s.name })
	})
	return append(saved, given...), nil
}

// takeModel turns --model, or a file's model key, into the operand.
func (t *translator) takeModel(settings []setting, operands []string) ([]setting, []string, error) {
	models, settings := extract(settings, modelFlag)
	for _, s := range slices.Backward(models) {
		switch {
		case len(s.values) > 1:
			return nil, nil, fmt.Errorf("%sa worker serves one model, got %q", s.origin, s.values)
		case len(operands) == 0:
			operands = s.values
		case s.origin == "" && operands[0] != s.values[0]:
			return nil, nil, fmt.Errorf("the model is named twice, as %q and as %q", operands[0], s.values[0])
		}
	}
	// With no model so far, it is the word that a list has swallowed: --api-key KEY MODEL.
	for i, s := range settings {
		if last := len(s.values) - 1; len(operands) == 0 && s.origin == "" && last > 0 {
			settings[i].values, operands = s.values[:last], s.values[last:]
			t.ModelAfter = s.name
		}
	}
	return settings, operands, nil
}

func extract(settings []setting, name string) (named, others []setting) {
	for _, s := range settings {
		if s.name == name {
			named = append(named, s)
		} else {
			others = append(others, s)
		}
	}
	return named, others
}

func (t *translator) apply(s setting) error {
	if own := t.flags.Lookup(s.name); own != nil {
		return t.pass(own, s)
	}
	if rule, known := rules[s.name]; known {
		return t.judge(rule, s)
	}
	if s.origin != "" {
		return fmt.Errorf("unknown key %q", s.name)
	}
	return fmt.Errorf("unknown flag --%s", s.name)
}

// pass hands on one of Baton's own flags.
func (t *translator) pass(flag *pflag.Flag, s setting) error {
	if _, isList := flag.Value.(pflag.SliceValue); len(s.values) > 1 && !isList {
		return fmt.Errorf("--%s takes one value here, got %d", s.name, len(s.values))
	}
	if s.path != "" {
		return fmt.Errorf("--%s takes no keys after a dot", s.name)
	}
	if len(s.values) == 0 {
		t.Args = append(t.Args, "--"+s.name)
	}
	for _, value := range s.values {
		if other := substitutes[s.name]; slices.Contains(other.of, value) {
			t.Idle = append(t.Idle, "--"+s.name+" "+value+": "+other.reason)
			value = other.value
		}
		t.Args = append(t.Args, "--"+s.name+"="+value)
	}
	return nil
}

// judge accepts one of vLLM's flags only with a value that changes nothing that a client could see.
func (t *translator) judge(r rule, s setting) error {
	value := strings.Join(s.values, " ")
	if len(s.values) == 0 && r.isSwitch {
		value = "true"
	}
	if !r.anyValue && !slices.Contains(r.accepted, strings.ToLower(value)) && (s.name != "tokenizer" || value != t.model) {
		return fmt.Errorf("--%s cannot be honoured: %s", strings.TrimSpace(s.name+" "+shown(r, value)), r.reason)
	}
	t.Idle = append(t.Idle, "--"+s.name+": "+r.reason)
	return nil
}

// shown is a value as an error quotes it. That of a flag which is never accepted may be a secret.
func shown(r rule, value string) string {
	if len(r.accepted) == 0 || value == "true" {
		return ""
	}
	return fmt.Sprintf("%.60s", value)
}
