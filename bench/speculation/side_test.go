package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// saying is a server that streams these words, after a chunk that only names the role.
func saying(t *testing.T, exact bool, words ...string) side {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for _, word := range append([]string{""}, words...) {
			fmt.Fprintf(w, "data: {\"choices\": [{\"delta\": {\"content\": %q}}]}\n\n", word)
		}
		fmt.Fprintf(w, "data: {\"usage\": {\"completion_tokens\": %d}}\n\ndata: [DONE]\n\n", len(words))
	}))
	t.Cleanup(server.Close)
	return side{name: strings.Join(words, " "), url: server.URL, exact: exact}
}

func TestOnlyTheSameAnswerIsTimed(t *testing.T) {
	w, reference := workload{batches: [][]string{{"one", "two"}, {"three"}}}, saying(t, true, "a", "b", "c")
	if _, decoded, err := w.ask(t.Context(), reference.url, w.batches[0], 0); err != nil || decoded.tokens != 4 {
		t.Errorf("two streams of three tokens count as %d, %v", decoded.tokens, err)
	}
	for _, c := range []struct {
		other side
		want  string
	}{
		{saying(t, true, "a", "b", "c"), "<nil>"},
		{saying(t, false, "a", "x"), "<nil>"},
		{saying(t, true, "a", "x", "c"), "chunk 2 of choice 0"},
		{saying(t, false), "a stream has no answer"},
	} {
		if _, err := w.rates(t.Context(), 0, reference, c.other); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("beside %q: got %v, want %q", c.other.name, err, c.want)
		}
	}
}
