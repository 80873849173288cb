package httpserver

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestRoutesAnswerWithAndWithoutTheRootPath(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.URL.Path) })
	for _, given := range []string{"/a/llm", "a/llm/"} {
		root, err := parseRootPath(given)
		if err != nil {
			t.Fatal(err)
		}
		for asked, want := range map[string]string{
			"/a/llm/v1/models": "/v1/models", "/v1/models": "/v1/models", "/a/llm/": "/", "/a/llms/ready": "/a/llms/ready", "/a/llm?id=1": "/a/llm/?id=1",
		} {
			reply := httptest.NewRecorder()
			root.strip(echo).ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodPost, asked, nil))
			if got := reply.Body.String() + reply.Header().Get("Location"); got != want {
				t.Errorf("under %s, %s leads to %q, want %q", given, asked, got, want)
			}
		}
	}
	for given, valid := range map[string]bool{"": true, "/": true, "//": false, "//host": false, "/a/../b": false, "/a b": false, "/a?b": false, "http://host/a": false} {
		if err := (Exposure{RootPath: given}).Check(); (err == nil) != valid {
			t.Errorf("--root-path %q: %v", given, err)
		}
	}
}
