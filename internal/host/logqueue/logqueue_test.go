package logqueue

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAReaderThatReturnsGetsWholeLinesInOrderAndTheCountOfTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		q := New(writer)
		defer slog.SetDefault(slog.Default())
		slog.SetDefault(slog.New(slog.NewTextHandler(q, nil)))

		const lineBytes, lost = 1024, 7
		var want strings.Builder
		for i := range maxQueuedBytes/lineBytes + lost {
			line := fmt.Sprintf("%0*d\n", lineBytes-1, i)
			if _, _ = io.WriteString(q, line); want.Len() < maxQueuedBytes {
				want.WriteString(line)
			}
		}
		began := time.Now()
		if q.Flush(); time.Since(began) != flushPatience || q.Dropped() != lost {
			t.Errorf("Flush gave up after %v, with %d lines dropped", time.Since(began), q.Dropped())
		}

		go func() { q.Flush(); writer.Close() }()
		got, _ := io.ReadAll(reader)
		report, inOrder := strings.CutPrefix(string(got), want.String())
		if !inOrder || !strings.HasSuffix(report, " lines=7\n") || strings.Count(report, "\n") != 1 {
			t.Errorf("the log ends with %q", got[max(0, len(got)-200):])
		}
	})
}

func TestLinesForAReaderThatHasGoneAreCounted(t *testing.T) {
	reader, writer := io.Pipe()
	reader.Close()
	q := New(writer)
	for range 3 {
		_, _ = io.WriteString(q, "a line\n")
	}
	if q.Flush(); q.Dropped() != 3 {
		t.Errorf("%d lines were counted, want 3", q.Dropped())
	}
}
