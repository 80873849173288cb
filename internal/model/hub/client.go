package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	maxRedirects = 10
	maxAttempts  = 3
)

var (
	// errSilent ends the first contact at once: a hub that has never answered is not asked again.
	errSilent = errors.New("no answer")

	// An ETag becomes a file name.
	safeETag = regexp.MustCompile(`^\w[\w-]{0,127}$`)
)

// client fills one model's cache from the hub. It uses only /NAME/resolve/REVISION/FILE,
// which every mirror serves.
type client struct {
	settings
	name      string
	transport *http.Transport
	progress  io.Writer
	cache     repoCache
	// noLocks warns of a file system that lacks them.
	noLocks sync.Once
}

// remoteFile is the hub's description of a file.
type remoteFile struct {
	name, commit, etag string
	size               int64
}

func newClient(settings settings, name string, progress io.Writer) *client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	// Sizes and ranges must count the file's own bytes.
	transport.DisableCompression = true
	// HTTP/2 would retry a stalled download on the same dead connection.
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true)
	transport.TLSClientConfig = nil
	return &client{settings: settings, name: name, transport: transport, progress: progress, cache: newRepoCache(settings.cacheDir, name)}
}

// RoundTrip adds the token to each hop that goes to the hub itself. Leaving that
// to http.Client would also give it to subdomains and other ports.
func (c *client) RoundTrip(request *http.Request) (*http.Response, error) {
	if c.token != "" && request.URL.Scheme == c.endpoint.Scheme && request.URL.Host == c.endpoint.Host {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	return c.transport.RoundTrip(request)
}

// resolveRevision returns the commit that revision names. It is the first
// contact with the hub.
func (c *client) resolveRevision(ctx context.Context, revision string) (string, error) {
	config, err := c.statWithin(ctx, c.contactTimeout, fmt.Errorf("%w in %v", errSilent, c.contactTimeout), revision, configFile)
	if errors.Is(err, errNoSuchFile) {
		return "", fmt.Errorf("not found: it is not a folder, and %s has no %s for it at revision %q", c.endpoint.Host, configFile, revision)
	}
	return config.commit, err
}

func (c *client) stat(ctx context.Context, revision, file string) (remoteFile, error) {
	return c.statWithin(ctx, c.stallTimeout, fmt.Errorf("no answer in %v", c.stallTimeout), revision, file)
}

// statWithin ends each attempt after timeout, with the cause late.
func (c *client) statWithin(ctx context.Context, timeout time.Duration, late error, revision, file string) (remoteFile, error) {
	var remote remoteFile
	err := c.retry(ctx, func() (bool, error) {
		ctx, cancel := context.WithTimeoutCause(ctx, timeout, late)
		defer cancel()
		response, err := c.send(ctx, http.MethodHead, revision, file, 0)
		if err != nil {
			return false, err
		}
		defer response.Body.Close()
		remote, err = c.describe(file, response)
		return false, err
	})
	return remote, err
}

func (c *client) describe(file string, response *http.Response) (remoteFile, error) {
	etag := cmp.Or(hubHeader(response, "X-Linked-Etag"), response.Header.Get("ETag"))
	size, err := strconv.ParseInt(cmp.Or(hubHeader(response, "X-Linked-Size"), response.Header.Get("Content-Length")), 10, 64)
	remote := remoteFile{
		name:   file,
		commit: hubHeader(response, "X-Repo-Commit"),
		etag:   strings.Trim(strings.TrimPrefix(etag, "W/"), `"`),
		size:   size,
	}
	if err != nil || size < 0 || !commitHash.MatchString(remote.commit) || !safeETag.MatchString(remote.etag) {
		return remoteFile{}, c.unreachable(errors.New("the answer lacks a valid commit, ETag or size, so it is not a hub's; check HF_ENDPOINT and any proxy"))
	}
	return remote, nil
}

// hubHeader returns a header's earliest value along a chain of redirects.
func hubHeader(response *http.Response, name string) string {
	var value string
	for ; response != nil; response = response.Request.Response {
		value = cmp.Or(response.Header.Get(name), value)
	}
	return value
}

// send requests a file from the given offset on, and turns refusals into errors.
func (c *client) send(ctx context.Context, method, revision, file string, offset int64) (*http.Response, error) {
	address := fmt.Sprintf("%s/%s/resolve/%s/%s", c.endpoint, c.name, url.PathEscape(revision), (&url.URL{Path: file}).EscapedPath())
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "baton")
	request.Header.Set("Accept-Encoding", "identity")
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	response, err := (&http.Client{Transport: c, CheckRedirect: checkRedirect}).Do(request)
	if err != nil {
		// A url.Error would print the address, which after a redirect is signed.
		if failure, ok := errors.AsType[*url.Error](err); ok {
			err = failure.Err
		}
		return nil, c.unreachable(cmp.Or(context.Cause(ctx), err))
	}
	if response.StatusCode >= http.StatusBadRequest {
		response.Body.Close()
		return nil, c.refusal(response, revision)
	}
	return response, nil
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return errors.New("too many redirects")
	}
	// The redirect to a large file's storage already describes the file.
	if next.Method == http.MethodHead && next.Response.Header.Get("X-Linked-Size") != "" {
		return http.ErrUseLastResponse
	}
	return nil
}

// retry repeats attempt while it fails with ErrUnreachable, until maxAttempts in a
// row have made no progress. A wait that the hub asks for is no failure, up to maxBusyWait in all.
func (c *client) retry(ctx context.Context, attempt func() (progressed bool, err error)) error {
	var failures int
	var waited time.Duration
	for {
		progressed, err := attempt()
		if progressed {
			failures, waited = 0, 0
		}
		var pause time.Duration
		if busy, ok := errors.AsType[busyError](err); ok {
			// The hub rounds its wait down.
			pause = busy.wait + 2*c.retryPause
			waited += max(pause, time.Second)
			if waited > c.maxBusyWait {
				return err
			}
			notify(c.progress, "%s answered %s; waiting %v, as it asks", c.endpoint.Host, busy.status, busy.wait)
		} else {
			failures++
			if !errors.Is(err, ErrUnreachable) || errors.Is(err, errSilent) || failures == maxAttempts {
				return err
			}
			pause = time.Duration(failures) * c.retryPause
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}
