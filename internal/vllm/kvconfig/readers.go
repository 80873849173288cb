package kvconfig

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/baton-serving/baton/internal/jsonfile"
)

// reader takes in the JSON value of one key, which is never null.
type reader func(key string, value []byte) error

func readObject(name string, data []byte, readers map[string]reader) error {
	var object map[string]json.RawMessage
	if err := jsonfile.Decode(name, data, &object); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		read := readers[key]
		if read == nil {
			return fmt.Errorf("%s: unknown key %q; the keys are %s", name, key, listOf(readers))
		}
		if string(object[key]) == "null" {
			continue
		}
		if err := read(key, object[key]); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func listOf[T any](choices map[string]T) string {
	return strings.Join(slices.Sorted(maps.Keys(choices)), ", ")
}

// oneLine keeps an error on one line whatever the value's layout.
func oneLine(value []byte) string { return strings.Join(strings.Fields(string(value)), " ") }

func asAnything(string, []byte) error { return nil }

// refuseTrue reads a switch that can only be off.
func refuseTrue(reason string) reader {
	return func(key string, value []byte) error {
		if string(value) != "false" {
			return fmt.Errorf("%s must be false: %s", key, reason)
		}
		return nil
	}
}

func asText(target *string) reader {
	return func(key string, value []byte) error {
		if json.Unmarshal(value, target) != nil {
			return fmt.Errorf("%s must be a string, got %s", key, oneLine(value))
		}
		*target = strings.TrimSpace(*target)
		return nil
	}
}

func oneOf[T any](target *T, choices map[string]T) reader {
	return func(key string, value []byte) error {
		var text string
		if asText(&text)(key, value) == nil {
			if choice, ok := choices[text]; ok {
				*target = choice
				return nil
			}
		}
		return fmt.Errorf("%s must be one of %s, got %s", key, listOf(choices), oneLine(value))
	}
}

func asNumber(target *float64) reader {
	return func(key string, value []byte) (err error) {
		*target, err = strconv.ParseFloat(strings.Trim(string(value), `" `), 64)
		if err != nil || !(*target >= 0) || math.IsInf(*target, 0) {
			return fmt.Errorf("%s must be a number, 0 or more, got %s", key, oneLine(value))
		}
		return nil
	}
}

func asCount[T int | int64](target *T) reader {
	return func(key string, value []byte) error {
		var number float64
		if err := asNumber(&number)(key, value); err != nil {
			return err
		}
		*target = T(math.Ceil(min(number, 1<<53)))
		return nil
	}
}

func asPort(target *int) reader {
	return func(key string, value []byte) error {
		var number float64
		if asNumber(&number)(key, value) != nil || number != math.Trunc(number) || number > math.MaxUint16 {
			return fmt.Errorf("%s must be a port from 0 to 65535, got %s", key, oneLine(value))
		}
		*target = int(number)
		return nil
	}
}
