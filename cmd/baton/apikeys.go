package main

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"
)

// These keep keys out of process listings. The second has one on each line, since a key may hold any other character.
const (
	apiKeyVariable  = "BATON_API_KEY"
	apiKeysVariable = "BATON_API_KEYS"
)

// serverKeys returns the keys that --api-key gave, or else those of the environment.
func serverKeys(given []string) ([]string, error) {
	listed := strings.TrimRight(os.Getenv(apiKeysVariable), "\r\n")
	switch {
	case len(given) > 1 || cmp.Or(given...) != "":
	case listed != "":
		given = strings.Split(listed, "\n")
	case apiKeyOr("") != "":
		given = []string{apiKeyOr("")}
	default:
		return nil, nil
	}
	var keys []string
	for _, key := range given {
		key = strings.TrimSpace(key) // as HTTP does to a header
		if key == "" || strings.Contains(key, "\n") {
			return nil, errors.New("an API key is blank or has several lines; $" + apiKeysVariable + " takes one key on each line")
		}
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// apiKeyOr returns the one key that a client sends.
func apiKeyOr(given string) string {
	return cmp.Or(given, os.Getenv(apiKeyVariable), os.Getenv("VLLM_API_KEY"))
}
