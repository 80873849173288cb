package worker

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/baton-serving/baton/internal/model"
)

const (
	configFile = "config.json"
	textConfig = "text_config"
	ropeTheta  = "rope_theta"
)

// ropeNames are one setting to transformers. A file's first wins over its second.
var ropeNames = []string{"rope_scaling", "rope_parameters"}

// unreadable is JSON that fits no Go type, so a config that has it parses only if nothing reads its key.
var unreadable = json.RawMessage("1e999")

// useOverridden calls use with a folder that is like dir, but has --hf-overrides in its config.json. So
// the model, its fingerprint and the files that go to a proxy all come from the same edited text.
func useOverridden(dir string, overrides JSONObject, use func(dir string) error) error {
	if len(overrides) == 0 {
		return use(dir)
	}
	saved, err := readObject(filepath.Join(dir, configFile))
	if err != nil {
		return err
	}
	edited, err := os.MkdirTemp("", "baton-hf-overrides-")
	if err != nil {
		return fmt.Errorf("--hf-overrides: %w", err)
	}
	defer os.RemoveAll(edited)
	if err := linkAllButConfig(dir, edited); err != nil {
		return fmt.Errorf("--hf-overrides: %w", err)
	}
	parse := func(overrides JSONObject) error {
		if err := os.WriteFile(filepath.Join(edited, configFile), override(saved, overrides, false).raw(), 0o600); err != nil {
			return err
		}
		_, err := model.ReadConfig(edited)
		return err
	}
	if key := findUnread(saved, overrides, parse); key != "" {
		return fmt.Errorf("--hf-overrides: %.200s would have no effect, because Baton does not read that key of this model's %s", key, configFile)
	}
	if err := parse(overrides); err != nil {
		return fmt.Errorf("--hf-overrides: %s", strings.ReplaceAll(err.Error(), edited, filepath.Clean(dir)))
	}
	return use(edited)
}

func linkAllButConfig(from, to string) error {
	from, err := filepath.Abs(from)
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(from)
	for _, entry := range entries {
		if err == nil && entry.Name() != configFile {
			err = os.Symlink(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name()))
		}
	}
	return err
}

// override merges as vLLM does: an object replaces the saved one, except that text_config
// and all inside it are merged key by key. nested says that saved is such an object.
func override(saved, overrides JSONObject, nested bool) JSONObject {
	edited := saved.with(nil)
	ropeKey := slices.IndexFunc(ropeNames, saved.has)
	for _, key := range slices.Sorted(maps.Keys(overrides)) {
		value := overrides[key]
		isRope := ropeKey >= 0 && slices.Contains(ropeNames, key)
		if isRope {
			key = ropeNames[ropeKey]
		}
		before, after := objectOf(edited[key]), objectOf(value)
		switch {
		case before != nil && after != nil && (nested || key == textConfig):
			value = override(before, after, true).raw()
		case isRope && before.has(ropeTheta) && (after != nil || string(value) == "null"):
			// Older files keep the base outside the object, where new scaling leaves it alone.
			value = JSONObject{ropeTheta: before[ropeTheta]}.with(after).raw()
		}
		edited[key] = value
	}
	// A base inside the object would hide the new one.
	for _, name := range ropeNames {
		if rope := objectOf(edited[name]); overrides.has(ropeTheta) && rope.has(ropeTheta) {
			edited[name] = rope.with(JSONObject{ropeTheta: overrides[ropeTheta]}).raw()
		}
	}
	return edited
}

// findUnread returns the path of an override that changes a saved value which parse never looks at, or "".
func findUnread(saved, overrides JSONObject, parse func(JSONObject) error) string {
	for _, key := range slices.Sorted(maps.Keys(overrides)) {
		parseWith := func(value json.RawMessage) error { return parse(overrides.with(JSONObject{key: value})) }
		switch inner := objectOf(overrides[key]); {
		case key == eosKey || sameValue(saved[key], overrides[key]): // the front end reads the former
		case parseWith(unreadable) == nil:
			return key
		case inner != nil:
			if path := findUnread(objectOf(saved[key]), inner, func(o JSONObject) error { return parseWith(o.raw()) }); path != "" {
				return key + "." + path
			}
		}
	}
	return ""
}

func sameValue(a, b json.RawMessage) bool {
	var first, second any
	return json.Unmarshal(a, &first) == nil && json.Unmarshal(b, &second) == nil && reflect.DeepEqual(first, second)
}
