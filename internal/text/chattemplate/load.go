package chattemplate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/baton-serving/baton/internal/jsonfile"
	"github.com/baton-serving/baton/internal/text/chattemplate/jinja"
	"github.com/baton-serving/baton/internal/text/tokenizer/tokenconfig"
)

const (
	// processorFile is where a multimodal model may keep its template, under the key chat_template.
	processorFile = "chat_template.json"
	templateFile  = "chat_template.jinja"
	defaultFile   = "additional_chat_templates/default.jinja"
	toolUseFile   = "additional_chat_templates/tool_use.jinja"

	defaultName, toolUseName = "default", "tool_use"
)

// TemplateFiles lists the files that are templates. Of two for one purpose, the later wins.
var TemplateFiles = []string{processorFile, templateFile, defaultFile, toolUseFile}

// FileNames lists the files of a model folder that Load may read.
var FileNames = append([]string{tokenconfig.File, tokenconfig.SpecialTokensFile, tokenconfig.ModelFile}, TemplateFiles...)

// ErrNone reports a model that has no chat template.
var ErrNone = errors.New("the model has no chat template")

// Load parses the templates in files, which maps the names in FileNames to their
// content and is not retained. Template files win over tokenizer_config.json.
func Load(files map[string][]byte) (*Template, error) {
	config, err := tokenconfig.Parse(files)
	if err != nil {
		return nil, err
	}
	sources, err := findSources(files, config)
	if err != nil {
		return nil, err
	}
	if len(sources) == 0 {
		return nil, ErrNone
	}
	t := &Template{specialTokens: map[string]any{}}
	for role, token := range config.Named {
		t.specialTokens[role] = token.Content
	}

	t.chat = &variant{err: errors.New("the model has a chat template only for requests with tools")}
	if source, ok := sources[defaultName]; ok {
		t.chat = t.parse(source, nil)
		if t.chat.err != nil {
			return nil, t.chat.err
		}
	}
	t.toolUse = t.chat
	if source, ok := sources[toolUseName]; ok {
		t.toolUse = t.parse(source, []byte(probeTools))
	}
	if config.Class == tokenconfig.KimiClass {
		t.toolUse.adaptations = append(t.toolUse.adaptations, sortToolKeys)
	}
	return t, nil
}

// parse parses a template, and probes its content forms with these tools.
func (t *Template) parse(source source, tools []byte) *variant {
	v := new(variant)
	v.source, v.err = sourceText(source.text)
	if v.err == nil {
		v.parsed, v.err = jinja.Parse(v.source)
	}
	if v.err != nil {
		return &variant{err: fmt.Errorf("%s: %w", source.origin, v.err)}
	}
	v.knowsDeveloper = slices.Contains(v.parsed.Literals(), "developer")
	v.forms = t.findForms(v, tools)
	v.adaptations = t.findAdaptations(v)
	v.showsCalls = t.findCalls(v)
	v.showsLater = t.findLaterInstructions(v, tools)
	return v
}

// source is a template, and where it is for error messages.
type source struct {
	text   []byte
	origin string
}

// findSources returns the default and tool_use templates, by name.
func findSources(files map[string][]byte, config *tokenconfig.Config) (map[string]source, error) {
	sources := map[string]source{}
	for _, file := range TemplateFiles {
		if text, ok := files[file]; ok && file == toolUseFile {
			sources[toolUseName] = source{text, file}
		} else if ok {
			sources[defaultName] = source{text, file}
		}
	}
	if sources[defaultName].origin == processorFile {
		var processor struct {
			Template string `json:"chat_template"`
		}
		if err := jsonfile.Decode(processorFile, files[processorFile], &processor); err != nil {
			return nil, err
		}
		sources[defaultName] = source{[]byte(processor.Template), processorFile}
	}
	if _, ok := sources[defaultName]; ok {
		return sources, nil
	}
	const origin = tokenconfig.File + ": chat_template"
	configured, err := configuredSources(config.ChatTemplate, origin)
	for _, named := range configured {
		if sources[named.Name].origin != toolUseFile && (named.Name == defaultName || named.Name == toolUseName) {
			sources[named.Name] = source{[]byte(named.Template), origin}
		}
	}
	return sources, err
}

type namedSource struct {
	Name     string `json:"name"`
	Template string `json:"template"`
}

// configuredSources reads chat_template, which is one template or a list of named ones.
func configuredSources(raw json.RawMessage, origin string) (sources []namedSource, err error) {
	switch {
	case raw == nil || string(raw) == `""`:
	case bytes.HasPrefix(raw, []byte(`"`)):
		sources = []namedSource{{Name: defaultName}}
		err = jsonfile.Decode(origin, raw, &sources[0].Template)
	default:
		err = jsonfile.Decode(origin, raw, &sources)
	}
	return sources, err
}

// sourceText decodes a template file. Its white space is part of the prompt, and stays.
func sourceText(file []byte) (string, error) {
	file = jsonfile.UTF8(file)
	switch {
	case len(bytes.TrimSpace(file)) == 0:
		return "", errors.New("the template is empty")
	case !utf8.Valid(file):
		return "", errors.New("the template is not UTF-8 text; save it as UTF-8")
	}
	return string(file), nil
}
