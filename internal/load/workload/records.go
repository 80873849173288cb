package workload

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// errEnough stops a reader early.
var errEnough = errors.New("enough rows")

// eachJSON calls use with each value of JSON Lines, or of an array, decoded into
// a fresh T. An error is given the line that it belongs to.
func eachJSON[T any](data []byte, use func(record T) error) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	inArray := bytes.HasPrefix(bytes.TrimSpace(data), []byte("["))
	if inArray {
		_, _ = decoder.Token() // it is the bracket
	}
	lineOfNext := func(offset int64) int {
		rest := bytes.TrimLeft(data[offset:], " \t\n,")
		return 1 + bytes.Count(data[:len(data)-len(rest)], []byte("\n"))
	}
	for decoder.More() {
		var record T
		offset := decoder.InputOffset()
		err := explainJSON(decoder.Decode(&record))
		if err == nil {
			err = use(record)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", lineOfNext(offset), err)
		}
	}
	offset := decoder.InputOffset()
	if rest := string(bytes.TrimSpace(data[offset:])); inArray && rest != "]" {
		return fmt.Errorf("line %d: not valid JSON: the array must end the file, with ]", lineOfNext(offset))
	} else if !inArray && rest != "" {
		return fmt.Errorf("line %d: not valid JSON: a stray bracket", lineOfNext(offset))
	}
	return nil
}

func explainJSON(err error) error {
	wrong, mistyped := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case err == nil:
		return nil
	case mistyped && wrong.Field == "":
		return fmt.Errorf("expected a JSON object, got a JSON %s", wrong.Value)
	case mistyped:
		return fmt.Errorf("%s cannot be a JSON %s", wrong.Field, wrong.Value)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the file ends in the middle of the record that starts here")
	default:
		return fmt.Errorf("the record that starts here is not valid JSON: %w", err)
	}
}
