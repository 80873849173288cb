// Package jsonfile reads JSON as editors save it (with a byte order mark, or as
// UTF-16) and as Python writes it (with Infinity and NaN), and reports faults by file, line and key.
package jsonfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// outOfRange stands in for Infinity and NaN. It is valid JSON that no Go number
// holds, so it passes in a key that nobody reads, and is an error in any other.
const outOfRange = "1e999"

var stringOrNonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?\bInfinity\b|\bNaN\b`)

// UTF8 returns data as UTF-8 with no byte order mark. The result may share data's memory.
func UTF8(data []byte) []byte {
	// No mark starts with an ASCII byte, and transforming would copy a request or a tokenizer of many megabytes.
	if len(data) > 0 && data[0] < utf8.RuneSelf {
		return data
	}
	// Neither transformer fails: broken UTF-16 becomes U+FFFD, and other bytes pass as they are.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text
}

// Decode unmarshals data into target. Errors start with name.
func Decode(name string, data []byte, target any) error {
	data = UTF8(data)
	// encoding/json would turn the letters of another encoding into U+FFFD.
	if !utf8.Valid(data) {
		return fmt.Errorf("%s: not UTF-8 text; save it as UTF-8", name)
	}
	err := json.Unmarshal(data, target)
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		data = stringOrNonFinite.ReplaceAllFunc(data, func(match []byte) []byte {
			if match[0] == '"' {
				return match
			}
			return []byte(outOfRange)
		})
		err = json.Unmarshal(data, target)
	}
	if err == nil {
		return nil
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n"))
		return fmt.Errorf("%s: line %d: not valid JSON: %w", name, line, err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if wrong.Value == "number "+outOfRange {
			return fmt.Errorf("%s: %s must be finite", name, cmp.Or(wrong.Field, "a number"))
		}
		if wrong.Field == "" {
			return fmt.Errorf("%s: unexpected JSON %s", name, wrong.Value)
		}
		return fmt.Errorf("%s: %s cannot be a JSON %s", name, wrong.Field, wrong.Value)
	}
	return fmt.Errorf("%s: %w", name, err)
}

// DecodeIfPresent decodes the file called name. It leaves target as it is if files lacks that.
func DecodeIfPresent(files map[string][]byte, name string, target any) error {
	data, ok := files[name]
	if !ok {
		return nil
	}
	return Decode(name, data, target)
}

// ReadHead returns the first size bytes of a file, so that a wrong path, such as a
// model's weights, costs no more than that.
func ReadHead(path string, size int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, size))
}
