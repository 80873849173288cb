package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"
)

// ensureBlob puts a file's verified bytes in the cache. An interrupted download
// is kept, and the next call resumes it.
func (c *client) ensureBlob(ctx context.Context, remote remoteFile) error {
	if c.cache.hasBlob(remote) {
		return nil
	}
	lock, err := c.lockBlob(ctx, remote)
	if err != nil {
		return err
	}
	defer lock.Close()
	if c.cache.hasBlob(remote) {
		return nil
	}
	earlier := c.cache.longestPartial(remote.etag)
	err = c.download(ctx, remote, earlier)
	if earlier != "" && errors.Is(err, errChecksum) {
		// The fault may lie in what an earlier run left behind.
		err = c.download(ctx, remote, "")
	}
	// A process that the lock did not keep out may have finished first, and removed our file.
	if err != nil && !c.cache.hasBlob(remote) {
		return err
	}
	c.cache.removePartials(remote.etag, func(time.Time) bool { return true })
	return nil
}

// download resumes the unfinished download at earlier, unless that is empty.
func (c *client) download(ctx context.Context, remote remoteFile, earlier string) error {
	partial, err := c.cache.newPartial(remote)
	if err != nil {
		return err
	}
	defer partial.file.Close()
	if earlier != "" {
		partial.resumeFrom(earlier)
		c.cache.removePartials(remote.etag, func(written time.Time) bool { return time.Since(written) > c.abandonAfter() })
	}
	update, finish := showProgress(c.progress, c.name+"/"+remote.name, remote.size, partial.size)
	defer finish()
	partial.onGrow = update

	// Only a new high-water mark is progress, or a server that ignores ranges and
	// always fails midway would be retried forever.
	furthest := partial.size
	err = c.retry(ctx, func() (bool, error) {
		err := c.downloadRest(ctx, partial)
		progressed := partial.size > furthest
		furthest = max(furthest, partial.size)
		return progressed, err
	})
	if err == nil {
		err = partial.verify()
	}
	if err == nil {
		return os.Rename(partial.file.Name(), c.cache.blobPath(remote.etag))
	}
	if partial.size == 0 || errors.Is(err, errChecksum) {
		_ = os.Remove(partial.file.Name()) // It holds nothing to resume from.
	}
	return err
}

// downloadRest makes one attempt to fetch what partial lacks.
func (c *client) downloadRest(ctx context.Context, partial *partialFile) error {
	remote := partial.remote
	if partial.size >= remote.size {
		return nil
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(c.stallTimeout, func() { cancel(fmt.Errorf("the download stalled for %v", c.stallTimeout)) })
	defer watchdog.Stop()

	response, err := c.send(ctx, http.MethodGet, remote.commit, remote.name, partial.size)
	if errors.Is(err, errNoSuchFile) {
		// The file was just described, so it must not be recorded as absent.
		return c.unreachable(errors.New("it lists the file but does not serve it"))
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if !strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", partial.size)) {
		if err := partial.restart(); err != nil {
			return err
		}
	}

	buffer := make([]byte, 256<<10)
	for partial.size < remote.size {
		watchdog.Reset(c.stallTimeout)
		n, readErr := response.Body.Read(buffer[:min(int64(len(buffer)), remote.size-partial.size)])
		if err := partial.append(buffer[:n]); err != nil {
			return err
		}
		if readErr != nil && partial.size < remote.size {
			return c.unreachable(fmt.Errorf("after %d of %d bytes: %w", partial.size, remote.size, cmp.Or(context.Cause(ctx), readErr)))
		}
	}
	if n, _ := io.ReadFull(response.Body, buffer[:1]); n > 0 {
		return fmt.Errorf("%w: it is longer than the %d bytes that the hub lists", errChecksum, remote.size)
	}
	return nil
}
