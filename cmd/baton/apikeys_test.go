package main

import (
	"strings"
	"testing"

	"gotest.tools/v3/assert"
)

func TestWhereAServerFindsItsKeys(t *testing.T) {
	t.Setenv("VLLM_API_KEY", "")
	for _, c := range []struct {
		flags              []string
		several, one, want string
	}{
		{},
		{one: "a, b", want: "a, b"},
		{flags: []string{""}, one: "a", want: "a"},
		{several: "a\r\nb\na\n", one: "c", want: "a|b"},
		{flags: []string{"x", "y"}, several: "a\nb", want: "x|y"},
		{flags: []string{"x", ""}, want: "error"},
		{several: "a\n\nb", want: "error"},
		{one: " ", want: "error"},
	} {
		t.Setenv(apiKeysVariable, c.several)
		t.Setenv(apiKeyVariable, c.one)
		keys, err := serverKeys(c.flags)
		if err != nil {
			keys = []string{"error"}
		}
		assert.Equal(t, strings.Join(keys, "|"), c.want, "%+v", c)
	}
}

func TestUpDoesNotTakeAKeyForTheModel(t *testing.T) {
	assert.ErrorContains(t, rootCommand([]string{"up", "--api-key", "first", "second"}).ExecuteContext(t.Context()), "put MODEL first")
}
