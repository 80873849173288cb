package frontend

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/request"
)

// flushes notes how many events each flush carried.
type flushes struct {
	*httptest.ResponseRecorder
	events []int
}

func (f *flushes) Flush() {
	f.events = append(f.events, strings.Count(f.Body.String(), "data: "))
	f.Body.Reset()
}

func TestOnlyTokensThatHaveComeShareAWrite(t *testing.T) {
	for name, c := range map[string]struct {
		ahead  func(position int) bool
		failAt int
		want   []int
	}{
		"none is ahead, and the last goes with [DONE]": {want: []int{1, 1, 1, 1, 1, 2}},
		"the first never waits":                        {ahead: func(int) bool { return true }, want: []int{1, 6}},
		"a pause in the middle":                        {ahead: func(position int) bool { return position != 4 }, want: []int{1, 3, 3}},
		"a failure loses nothing that was queued":      {ahead: func(int) bool { return true }, failAt: 3, want: []int{1, 4}},
	} {
		gen := says("hello")
		gen.ahead = c.ahead
		gen.edit = func(_ context.Context, _ *request.Request, event *request.Event) error {
			if c.failAt > 0 && event.Position == c.failAt {
				return errors.New("broken")
			}
			return nil
		}
		mux, reply := http.NewServeMux(), &flushes{ResponseRecorder: httptest.NewRecorder()}
		newFront(t, gen, func(s *server) { s.register(mux) })
		mux.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodPost, completionsPath, strings.NewReader(`{"prompt":[1],"stream":true}`)))
		equal(t, name, reply.events, c.want)
	}
}
