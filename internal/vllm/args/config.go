package args

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/baton-serving/baton/internal/jsonfile"
)

const maxConfigBytes = 1 << 20

func (t *translator) readConfig(path string) ([]setting, error) {
	data, err := jsonfile.ReadHead(path, maxConfigBytes+1)
	if err != nil {
		return nil, err
	}
	if len(data) > maxConfigBytes {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", path, maxConfigBytes>>20)
	}
	return t.parseConfig(path, data)
}

// parseConfig reads a mapping of flags' names to their values.
func (t *translator) parseConfig(path string, data []byte) ([]setting, error) {
	root, err := onlyDocument(jsonfile.UTF8(data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var settings []setting
	for pair := range slices.Chunk(root.Content, 2) {
		key, value := pair[0], pair[1]
		origin := fmt.Sprintf("%s: line %d: ", path, key.Line)
		s, err := t.readValue(t.newSetting(key.Value), value)
		switch s.origin = origin; {
		case err != nil:
			return nil, fmt.Errorf("%s%w", origin, err)
		case s.name == configFlag:
			return nil, fmt.Errorf("%sone file cannot name another", origin)
		case slices.ContainsFunc(settings, func(earlier setting) bool { return earlier.name == s.name && earlier.path == s.path }):
			return nil, fmt.Errorf("%s%s is set twice", origin, s.name)
		case len(s.values) > 0:
			settings = append(settings, s)
		}
	}
	return settings, nil
}

// onlyDocument returns a mapping, which is empty for an empty file.
func onlyDocument(data []byte) (*yaml.Node, error) {
	root, decoder := &yaml.Node{}, yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, fmt.Errorf("not valid YAML: %s", strings.TrimPrefix(err.Error(), "yaml: "))
		case isNull(document.Content[0]):
		case document.Content[0].Kind != yaml.MappingNode || root.Kind != 0:
			return nil, fmt.Errorf("line %d: expected one mapping of flags to values, such as \"port: 8000\"", document.Content[0].Line)
		default:
			root = document.Content[0]
		}
	}
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// readValue keeps a scalar as it is written, and makes JSON of a mapping. Null and [] give no values.
func (t *translator) readValue(s setting, node *yaml.Node) (setting, error) {
	switch {
	case node.Kind == yaml.AliasNode:
		return t.readValue(s, node.Alias)
	case isNull(node):
		s.values = nil
		return s, nil
	case node.Kind != yaml.SequenceNode:
		text, err := textOf(s.name, node)
		if err != nil {
			return s, err
		}
		return t.withValue(s, text)
	case t.isSwitch(s.name):
		return s, fmt.Errorf("%s must be true or false", s.name)
	}
	for _, item := range node.Content {
		text, err := textOf(s.name, item)
		if err != nil {
			return s, err
		}
		s.values = append(s.values, text)
	}
	return s, nil
}

func textOf(name string, node *yaml.Node) (string, error) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if node.Kind == yaml.ScalarNode {
		return node.Value, nil
	}
	var value any
	if err := node.Decode(&value); err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	text, err := json.Marshal(value)
	if err != nil {
		return "", fmt.Errorf("%s cannot be written as JSON: %w", name, err)
	}
	return string(text), nil
}
