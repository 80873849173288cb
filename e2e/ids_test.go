package e2e

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/uuid"
)

const (
	idHeader = "X-Request-Id"
	plainIDs = "VLLM_DISABLE_REQUEST_ID_RANDOMIZATION"
)

func TestIDs(t *testing.T) {
	t.Parallel()
	c := startCluster(t, setup{}, setup{})

	t.Run("come back in the header and in every chunk", func(t *testing.T) {
		for _, id := range []string{"abc", `a "quoted\" id`, strings.Repeat("x", 256)} {
			for prefix, request := range map[string]body{"cmpl-": completion(1, 20, 3).with(streamed), "chatcmpl-": hello} {
				got := c.proxy.mustPost(request, idHeader, id)
				wrong := func(chunk body) bool { return chunk["id"] != prefix+id }
				if got.header.Get(idHeader) != id || slices.ContainsFunc(got.chunks, wrong) {
					t.Errorf("%q came back as %q and %q", id, got.header.Get(idHeader), got.field("id"))
				}
			}
		}
		for _, p := range []*process{c.proxy, c.prefill, c.decode} {
			p.awaitLog(" id=" + strconv.Quote(`a "quoted\" id`) + " ")
		}
	})

	t.Run("are UUIDs by default", func(t *testing.T) {
		got := c.proxy.mustPost(hello)
		if id := got.header.Get(idHeader); uuid.Validate(id) != nil || got.field("id") != "chatcmpl-"+id {
			t.Errorf("got %q and %q", id, got.field("id"))
		}
	})

	t.Run("find the request in all three logs", func(t *testing.T) {
		header := c.proxy.mustPost(hello, idHeader, "find-me").header
		transfer, prefill, decode := header.Get("X-Baton-Transfer-Id"), header.Get("X-Baton-Prefill-Request-Id"), header.Get("X-Baton-Decode-Request-Id")
		if transfer == "" || prefill == decode || !strings.HasPrefix(prefill, "chatcmpl-find-me-0-") {
			t.Fatalf("the ids are %q, %q and %q", transfer, prefill, decode)
		}
		c.proxy.awaitLog("id=find-me ", "transfer_id="+transfer, prefill, decode)
		c.prefill.awaitLog("id=find-me ", "transfer_id="+transfer, "request_id="+prefill)
		c.decode.awaitLog("id=find-me ", "transfer_id="+transfer, "request_id="+decode)
	})

	t.Run("are bounded and printable", func(t *testing.T) {
		for _, id := range []string{strings.Repeat("x", 257), strings.Repeat("x", 60<<10), "naïve", "a\tb"} {
			for _, p := range []*process{c.proxy, c.decode} {
				if err := p.post(hello, idHeader, id).refuses(http.StatusBadRequest, "256"); err != nil {
					t.Errorf("%.20q: %v", id, err)
				}
			}
		}
	})

	t.Run("may be shared", func(t *testing.T) {
		reference := setup{}.worker(t)
		var all sync.WaitGroup
		var want []reply
		for seed := range uint64(16) {
			want = append(want, reference.mustPost(completion(seed, 50, 30)))
		}
		for seed := range uint64(16) {
			all.Go(func() {
				if err := c.proxy.post(completion(seed, 50, 30), idHeader, "shared").differsFrom(want[seed]); err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
	})
}

func TestHandOffWithoutRandomRequestIDs(t *testing.T) {
	t.Parallel()
	reference, plain := setup{}.worker(t), setup{}.withEnv(plainIDs+"=1")
	short, long := completion(1, 40, 5), completion(2, 40, 50).with(streamed)
	wantShort, wantLong := reference.mustPost(short), reference.mustPost(long)
	for name, ends := range map[string][2]setup{"both": {plain, plain}, "prefill": {plain, {}}, "decode": {{}, plain}} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, ends[0], ends[1])
			var got reply
			for range 3 { // an id is free again as soon as its answer has come
				got = expectAnswer(c.proxy, wantShort, short, idHeader, "mine")
			}
			for i, worker := range []*process{c.prefill, c.decode} {
				worker.awaitTransfers(3, "ok")
				id := got.header.Get([]string{"X-Baton-Prefill-Request-Id", "X-Baton-Decode-Request-Id"}[i])
				worker.awaitLog("worker is ready")
				warnings := len(worker.grep("WARN", plainIDs))
				if isPlain := len(ends[i].env) > 0; (id == "cmpl-mine-0") != isPlain || warnings != len(ends[i].env) {
					t.Errorf("%s made the id %q and warned %d times", worker.Name, id, warnings)
				}
			}
			// With prefill stopped, the first request is sure to be live.
			c.prefill.signal(syscall.SIGSTOP)
			first := c.proxy.postInBackground(long, idHeader, "taken")
			c.decode.awaitLog("request accepted", "id=taken")
			duplicate := c.proxy.post(short, idHeader, "taken")
			if name != "prefill" { // a worker refuses it too, with no proxy to help
				if err := c.decode.post(short, idHeader, "taken").refuses(http.StatusBadRequest, "is in use"); err != nil {
					t.Error(err)
				}
			}
			c.prefill.signal(syscall.SIGCONT)
			if err := errors.Join(duplicate.refuses(http.StatusBadRequest, "is in use"), first().differsFrom(wantLong)); err != nil {
				t.Error(err)
			}
			awaitClean(c.prefill, c.decode)
		})
	}
}
