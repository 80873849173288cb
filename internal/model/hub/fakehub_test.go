package hub

import (
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-serving/baton/internal/testkit/testnet"
)

const (
	testModel  = "acme/model"
	testCommit = "0123456789abcdef0123456789abcdef01234567"
	weights    = "model.safetensors"
)

// fakeHub answers as huggingface.co does: small files by a redirect to itself,
// and weights by a redirect to storage on another origin.
type fakeHub struct {
	t            *testing.T
	files        map[string]string
	hub, storage *httptest.Server
	cacheDir     string

	mu       sync.Mutex
	requests []seenRequest
	// override, if it returns true, has answered a request itself.
	override func(http.ResponseWriter, *http.Request) bool
}

type seenRequest struct {
	storage                                bool
	method, file, byteRange, authorization string
}

// newFakeHub serves a chat model, and points the environment at it and at an empty cache.
func newFakeHub(t *testing.T) *fakeHub {
	h := &fakeHub{t: t, files: map[string]string{
		configFile:           `{"model_type": "llama"}`,
		generationConfigFile: `{"eos_token_id": 2}`,
		tokenizerFile:        `{"model": {}}`,
		tokenizerConfigFile:  `{"chat_template": ""}`,
		weights:              strings.Repeat("0123456789", 100),
		"pytorch_model.bin":  "the same weights again",
		"README.md":          "not needed",
	}}
	h.hub = httptest.NewServer(h.handler(false, h.serveHub))
	h.storage = httptest.NewServer(h.handler(true, h.serveContent))
	t.Cleanup(h.hub.Close)
	t.Cleanup(h.storage.Close)

	clearEnv(t)
	home := t.TempDir()
	h.cacheDir = filepath.Join(home, "hub")
	t.Setenv("HF_HOME", home)
	t.Setenv("HF_ENDPOINT", h.hub.URL)
	return h
}

func clearEnv(t *testing.T) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "HF_") || strings.HasPrefix(name, "HUGGING") || name == "XDG_CACHE_HOME" || name == "TRANSFORMERS_OFFLINE" {
			t.Setenv(name, "")
		}
	}
}

func (h *fakeHub) handler(storage bool, serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		h.requests = append(h.requests, seenRequest{storage, r.Method, filepath.Base(r.URL.Path), r.Header.Get("Range"), r.Header.Get("Authorization")})
		override := h.override
		h.mu.Unlock()
		if override == nil || !override(w, r) {
			serve(w, r)
		}
	}
}

func (h *fakeHub) setOverride(override func(http.ResponseWriter, *http.Request) bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.override = override
}

// onWeightDownload replaces storage's answer.
func (h *fakeHub) onWeightDownload(serve http.HandlerFunc) {
	h.setOverride(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/content/"+weights {
			return false
		}
		serve(w, r)
		return true
	})
}

func (h *fakeHub) answerAll(serve http.HandlerFunc) {
	h.setOverride(func(w http.ResponseWriter, r *http.Request) bool { serve(w, r); return true })
}

func refuse(status int, code string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Error-Code", code)
		w.WriteHeader(status)
	}
}

// deadURL is on a port that no other test can take, as it could that of a server which has closed.
func deadURL(t *testing.T) string { return "http://127.0.0.1:" + testnet.ReservePort(t) }

func staySilent(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func (h *fakeHub) serveHub(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, "/content/") {
		h.serveContent(w, r)
		return
	}
	rest, knownModel := strings.CutPrefix(r.URL.EscapedPath(), "/"+testModel+"/resolve/")
	revision, file, _ := strings.Cut(rest, "/")
	content, knownFile := h.files[file]
	switch {
	case !knownModel:
		refuse(http.StatusUnauthorized, "RepoNotFound")(w, r)
	case !slices.Contains([]string{"main", "refs%2Fpr%2F1", testCommit}, revision):
		refuse(http.StatusNotFound, "RevisionNotFound")(w, r)
	case !knownFile:
		w.Header().Set("X-Repo-Commit", testCommit)
		refuse(http.StatusNotFound, "EntryNotFound")(w, r)
	default:
		w.Header().Set("X-Repo-Commit", testCommit)
		w.Header().Set("X-Linked-Etag", strconv.Quote(h.etag(file)))
		location := "/content/" + file
		if isLarge(file) {
			w.Header().Set("X-Linked-Size", strconv.Itoa(len(content)))
			location = h.storage.URL + location + "?signature=secret"
		}
		http.Redirect(w, r, location, http.StatusFound)
	}
}

func (h *fakeHub) serveContent(w http.ResponseWriter, r *http.Request) {
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(h.files[strings.TrimPrefix(r.URL.Path, "/content/")]))
}

func isLarge(file string) bool {
	return strings.HasSuffix(file, ".safetensors") || strings.HasSuffix(file, ".bin")
}

func (h *fakeHub) etag(file string) string {
	content := h.files[file]
	if isLarge(file) {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
	}
	return fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content)))
}

// takeRequests returns the requests since its last call.
func (h *fakeHub) takeRequests() []seenRequest {
	h.mu.Lock()
	defer h.mu.Unlock()
	requests := h.requests
	h.requests = nil
	return requests
}

// takeWeightRanges returns the Range header of each request to storage.
func (h *fakeHub) takeWeightRanges() []string {
	var ranges []string
	for _, request := range h.takeRequests() {
		if request.storage {
			ranges = append(ranges, request.byteRange)
		}
	}
	return ranges
}

func (h *fakeHub) repoPath(parts ...string) string {
	return filepath.Join(h.cacheDir, "models--acme--model", filepath.Join(parts...))
}

// resolve is Resolve without pauses between retries or haste over optional files, and with any further changes.
func (h *fakeHub) resolve(opts Options, changes ...func(*settings)) (string, error) {
	settings, err := settingsFromEnv()
	if err != nil {
		return "", err
	}
	settings.retryPause, settings.optionalTimeout = 0, settings.contactTimeout
	for _, change := range changes {
		change(&settings)
	}
	return resolveName(h.t.Context(), settings, testModel, opts)
}

// mustResolve also checks that every file in the folder is the hub's, and returns their names.
func (h *fakeHub) mustResolve(opts Options, changes ...func(*settings)) []string {
	h.t.Helper()
	dir, err := h.resolve(opts, changes...)
	if want := h.repoPath("snapshots", testCommit); dir != want {
		h.t.Fatalf("got %q, %v; want %q", dir, err, want)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		h.t.Fatal(err)
	}
	var names []string
	for _, entry := range entries {
		if entry.IsDir() {
			continue
		}
		names = append(names, entry.Name())
		if got, err := os.ReadFile(filepath.Join(dir, entry.Name())); string(got) != h.files[entry.Name()] {
			h.t.Errorf("%s differs from the hub's (read error: %v)", entry.Name(), err)
		}
	}
	return names
}

// seedCache lays files out as Python does, with no marks for absent ones.
func (h *fakeHub) seedCache(files ...string) {
	writeFile(h.t, h.repoPath("refs", "main"), testCommit)
	for _, file := range files {
		writeFile(h.t, h.repoPath("snapshots", testCommit, file), h.files[file])
	}
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func checkError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
		t.Errorf("got error %v, want one with %q and no secret", err, want)
	}
}

func explain(status int, message string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Error-Message", message)
		w.WriteHeader(status)
	}
}

func busy(header, value string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(header, value)
		w.WriteHeader(http.StatusTooManyRequests)
	}
}

// answerFirst replaces the first count answers about file.
func (h *fakeHub) answerFirst(count int32, file string, serve http.HandlerFunc) {
	var seen atomic.Int32
	h.setOverride(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, "/"+file) || seen.Add(1) > count {
			return false
		}
		serve(w, r)
		return true
	})
}
