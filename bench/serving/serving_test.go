package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/baton-serving/baton/bench/internal/comparison"
)

func TestSidesTakeTurnsToStart(t *testing.T) {
	calls := 0.0
	count := func() (figures, error) { calls++; return figures{"call": calls}, nil }
	all, err := (&bench{rounds: 3}).alternate(count, count)
	if err != nil || !slices.Equal(all[0]["call"], []float64{1, 4, 5}) || !slices.Equal(all[1]["call"], []float64{2, 3, 6}) {
		t.Errorf("got %v, %v", all, err)
	}
}

func TestAMissIsShownAndFails(t *testing.T) {
	rows := []comparison.Row{
		comparison.Compare("a", "b", "GB/s", []float64{1, 9, 2}, []float64{4, 4, 4}, comparison.Target{AtLeast: 0.4}),
		comparison.Compare("c", "d", "ms", []float64{210, 230}, []float64{200, 200}, comparison.Target{AtMost: 1.03}),
	}
	if err := comparison.Missed(rows); err == nil || err.Error() != "c: 1.1 misses the target of 1.03" {
		t.Errorf("the verdict is %v", err)
	}
	got := comparison.Table(rows).Markdown()
	for _, want := range []string{
		"| a | GB/s | 2.00 | b | 4.00 | 0.50 |",
		"| c | ms | 220 | d | 200 | 1.10 |",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %s in\n%s", want, got)
		}
	}
}

func TestOnlyAWholeStreamCounts(t *testing.T) {
	for body, whole := range map[string]bool{
		tokenEvent + lastEvents: true,
		tokenEvent + tokenEvent: false,
		lastEvents:              false,
		tokenEvent + "data: {\"error\":{}}\n\n" + lastEvents: false,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }))
		if _, err := newCompletion("m", "p", 2).stream(t.Context(), server.URL, nil); (err == nil) != whole {
			t.Errorf("%q gave %v", body, err)
		}
		server.Close()
	}
}
