package hub

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

const lockPollInterval = 50 * time.Millisecond

// lockBlob takes the lock that huggingface_hub takes to write the same blob. It
// waits for as long as the holder's download keeps moving. The lock only saves
// a second download: the cache stays right without it.
func (c *client) lockBlob(ctx context.Context, remote remoteFile) (*flock.Flock, error) {
	if err := os.MkdirAll(c.cache.lockDir, 0o777); err != nil {
		return nil, err
	}
	lock := flock.New(c.cache.lockPath(remote.etag), flock.SetPermissions(0o664))
	abandonAfter := c.abandonAfter()
	lastSize, lastMoved := int64(-1), time.Now()
	for {
		locked, err := c.tryLock(lock)
		if lacksLocks(err) {
			c.noLocks.Do(func() {
				notify(c.progress, "%s has no file locks, so processes that start together each download %s", c.cache.lockDir, c.name)
			})
			return lock, nil
		}
		if locked || err != nil {
			return lock, err
		}
		if lastSize < 0 && remote.size >= minReportedBytes {
			notify(c.progress, "Waiting for another process to download %s/%s", c.name, remote.name)
		}
		if size := c.cache.partialBytes(remote.etag); size != lastSize {
			lastSize, lastMoved = size, time.Now()
		}
		if time.Since(lastMoved) > abandonAfter {
			notify(c.progress, "Another process holds %s and has downloaded nothing for %v; going on without it", lock.Path(), abandonAfter)
			return lock, nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(lockPollInterval):
		}
	}
}

// lacksLocks recognizes a file system with no flock, such as Lustre mounted without it.
func lacksLocks(err error) bool {
	return errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.ENOLCK)
}

// partialBytes totals a blob's unfinished downloads.
func (c repoCache) partialBytes(etag string) (total int64) {
	for _, info := range c.partials(etag) {
		total += info.Size()
	}
	return total
}
