package hub

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"
)

// sendPart starts a whole-file answer and stops after 400 bytes.
func (h *fakeHub) sendPart(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Length", "1000")
	_, _ = io.WriteString(w, h.files[weights][:400])
	w.(http.Flusher).Flush()
}

func checkRanges(t *testing.T, h *fakeHub, want ...string) {
	t.Helper()
	if got := h.takeWeightRanges(); !slices.Equal(got, want) {
		t.Errorf("ranges asked of storage = %q, want %q", got, want)
	}
}

func TestBrokenDownloadIsResumed(t *testing.T) {
	for name, fail := range map[string]http.HandlerFunc{"cut": func(http.ResponseWriter, *http.Request) {}, "stalled": staySilent} {
		t.Run(name, func(t *testing.T) {
			h := newFakeHub(t)
			if name == "stalled" {
				t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1")
			}
			h.onWeightDownload(func(w http.ResponseWriter, r *http.Request) {
				h.setOverride(nil)
				h.sendPart(w, r)
				fail(w, r)
			})
			h.mustResolve(Options{})
			checkRanges(t, h, "", "bytes=400-")
		})
	}
}

func TestHopelessDownloadEndsAndALaterRunResumes(t *testing.T) {
	h := newFakeHub(t)
	h.onWeightDownload(h.sendPart)
	_, err := h.resolve(Options{})
	checkError(t, err, "after 400 of 1000 bytes")

	h.setOverride(nil)
	h.takeRequests()
	h.mustResolve(Options{})
	checkRanges(t, h, "bytes=400-")
}

func TestLeftoversOfAnEarlierRun(t *testing.T) {
	for name, leftover := range map[string]string{"wrong": "xxxx", "too long": strings.Repeat("x", 2000)} {
		t.Run(name, func(t *testing.T) {
			h := newFakeHub(t)
			writeFile(t, h.repoPath("blobs", h.etag(weights)+partialSuffix), leftover)
			checkFiles(t, h.mustResolve(Options{}), weights)
		})
	}
	t.Run("server ignores ranges", func(t *testing.T) {
		h := newFakeHub(t)
		writeFile(t, h.repoPath("blobs", h.etag(weights)+partialSuffix), "0123")
		h.onWeightDownload(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, h.files[weights]) })
		h.mustResolve(Options{})
		checkRanges(t, h, "bytes=4-")
	})
}

func TestCorruptDownloadNeverEntersTheCache(t *testing.T) {
	for _, file := range []string{configFile, weights} {
		t.Run(file, func(t *testing.T) {
			h := newFakeHub(t)
			h.setOverride(func(w http.ResponseWriter, r *http.Request) bool {
				if r.URL.Path != "/content/"+file {
					return false
				}
				_, _ = io.WriteString(w, "X"+h.files[file][1:])
				return true
			})
			_, err := h.resolve(Options{})
			checkError(t, err, file+": the download does not match")
			if left, _ := filepath.Glob(h.repoPath("blobs", h.etag(file)+"*")); len(left) > 0 {
				t.Errorf("left behind: %v", left)
			}
		})
	}
}

func TestSignedAddressStaysOutOfErrors(t *testing.T) {
	h := newFakeHub(t)
	h.storage.URL = deadURL(t)
	_, err := h.resolve(Options{})
	checkError(t, err, weights+": cannot reach")
}

func TestCancellationIsNotAnUnreachableHub(t *testing.T) {
	h := newFakeHub(t)
	ctx, cancel := context.WithCancel(t.Context())
	h.onWeightDownload(func(w http.ResponseWriter, r *http.Request) {
		cancel()
		staySilent(w, r)
	})
	if _, err := Resolve(ctx, testModel, Options{}); !errors.Is(err, context.Canceled) || errors.Is(err, ErrUnreachable) {
		t.Errorf("got %v, want only context.Canceled", err)
	}
}

func TestConcurrentCallersDownloadOnce(t *testing.T) {
	h := newFakeHub(t)
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			if _, err := h.resolve(Options{}); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	checkFiles(t, h.mustResolve(Options{}), weights)
	checkRanges(t, h, "")
}

func TestStuckLockHolderIsGivenUpOn(t *testing.T) {
	h := newFakeHub(t)
	h.mustResolve(Options{SkipWeights: true})
	lock := flock.New(filepath.Join(h.cacheDir, ".locks", "models--acme--model", h.etag(weights)+".lock"))
	if err := lock.Lock(); err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	var progress strings.Builder
	checkFiles(t, h.mustResolve(Options{Progress: &progress}, func(s *settings) { s.stallTimeout = 400 * time.Millisecond }), weights)
	if !strings.Contains(progress.String(), "Another process holds") {
		t.Errorf("progress = %q", progress.String())
	}
}

func TestProgressInALogIsAFewLines(t *testing.T) {
	h := newFakeHub(t)
	h.files[weights] = strings.Repeat("x", 5e6)
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	h.mustResolve(Options{Progress: log})
	const want = `Downloading acme/model/model.safetensors (5 MB)
  model.safetensors: 25%
  model.safetensors: 50%
  model.safetensors: 75%
  model.safetensors: 100%
`
	if got, _ := os.ReadFile(log.Name()); string(got) != want {
		t.Errorf("progress:\n%s\nwant:\n%s", got, want)
	}
}

// The second process runs from start to end while the first is in the middle of the weights.
func TestCacheStaysRightWhereLocksExcludeNobody(t *testing.T) {
	h := newFakeHub(t)
	h.onWeightDownload(func(w http.ResponseWriter, r *http.Request) {
		h.setOverride(nil)
		h.sendPart(w, r)
		for cache := newRepoCache(h.cacheDir, testModel); cache.partialBytes(h.etag(weights)) < 400 && r.Context().Err() == nil; {
			time.Sleep(time.Millisecond)
		}
		// With new lock files, the second process has locks of its own, as on another node.
		err := os.RemoveAll(filepath.Join(h.cacheDir, ".locks"))
		if err == nil {
			_, err = h.resolve(Options{})
		}
		if err != nil {
			t.Error(err)
		}
		_, _ = io.WriteString(w, h.files[weights][400:])
	})
	checkFiles(t, h.mustResolve(Options{}), weights)
	if left, _ := filepath.Glob(h.repoPath("blobs", "*"+partialSuffix)); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestChecksumIsOfWhatIsOnDisk(t *testing.T) {
	h := newFakeHub(t)
	h.onWeightDownload(func(w http.ResponseWriter, r *http.Request) {
		h.sendPart(w, r)
		cache := newRepoCache(h.cacheDir, testModel)
		for cache.partialBytes(h.etag(weights)) < 400 && r.Context().Err() == nil {
			time.Sleep(time.Millisecond)
		}
		files, _ := filepath.Glob(h.repoPath("blobs", "*"+partialSuffix))
		writeFile(t, files[0], strings.Repeat("x", 400))
		_, _ = io.WriteString(w, h.files[weights][400:])
	})
	_, err := h.resolve(Options{})
	checkError(t, err, "does not match")
}

func TestTrailingBytesAreRefused(t *testing.T) {
	h := newFakeHub(t)
	h.onWeightDownload(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, h.files[weights]+"more") })
	_, err := h.resolve(Options{})
	checkError(t, err, "longer than the 1000 bytes")
}

func TestBlobOfAnotherSizeIsReplaced(t *testing.T) {
	h := newFakeHub(t)
	writeFile(t, h.repoPath("blobs", h.etag(weights)), h.files[weights]+"more")
	checkFiles(t, h.mustResolve(Options{}), weights)
}

func TestFileSystemWithoutLocks(t *testing.T) {
	for _, errno := range []syscall.Errno{syscall.ENOSYS, syscall.ENOLCK, syscall.EOPNOTSUPP} {
		h := newFakeHub(t)
		var progress strings.Builder
		checkFiles(t, h.mustResolve(Options{Progress: &progress}, func(s *settings) {
			s.tryLock = func(*flock.Flock) (bool, error) { return false, errno }
		}), weights)
		if strings.Count(progress.String(), "has no file locks") != 1 {
			t.Errorf("%v: progress = %q", errno, progress.String())
		}
	}
}
