package hub

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

var (
	// errNoSuchFile is any 404, which a mirror or a proxy may give for a file that exists.
	errNoSuchFile = errors.New("the hub has no such file")
	// errNotInCommit is the hub's own statement that a commit lacks a file, which never changes.
	errNotInCommit = fmt.Errorf("%w", errNoSuchFile)

	// usedUpQuota matches a RateLimit header such as "resolvers";r=0;t=55, with the seconds to wait.
	usedUpQuota = regexp.MustCompile(`;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)`)
)

// busyError is an answer that says when to ask again.
type busyError struct {
	status string
	wait   time.Duration
}

func (e busyError) Error() string {
	return fmt.Sprintf("it answered %s, and asks for a wait of %v", e.status, e.wait)
}

// refusal turns an answer of 400 or more into an error.
func (c *client) refusal(response *http.Response, revision string) error {
	advice := "set HF_TOKEN to a token that may read it"
	switch {
	case c.tokenWithheld:
		advice = "unset HF_HUB_DISABLE_IMPLICIT_TOKEN, so that your token is sent"
	case c.token != "":
		advice = "check that your token is valid and may read it"
	}
	var reason string
	if message := response.Header.Get("X-Error-Message"); message != "" {
		reason = fmt.Sprintf(" (the hub says %.300q)", message)
	}
	number := response.StatusCode
	status := fmt.Sprintf("%d %s", number, http.StatusText(number))
	switch code := response.Header.Get("X-Error-Code"); {
	case code == "GatedRepo":
		return fmt.Errorf("gated%s: accept its terms at %s/%s, and %s", reason, c.endpoint.Redacted(), c.name, advice)
	case code == "RevisionNotFound":
		return fmt.Errorf("the hub has no revision %q of it", revision)
	case code == "RepoNotFound", number == http.StatusUnauthorized:
		// The hub does not tell anonymous callers whether a private model exists.
		return fmt.Errorf("not found%s: it is not a folder, and %s has no such public model; if it is private, %s", reason, c.endpoint.Host, advice)
	case code == "EntryNotFound" && response.Header.Get("X-Repo-Commit") == revision:
		return errNotInCommit
	case number == http.StatusNotFound:
		return errNoSuchFile
	case code+reason != "" && number < http.StatusInternalServerError && number != http.StatusTooManyRequests && number != http.StatusRequestTimeout:
		if reason == "" {
			reason = fmt.Sprintf(" (%.40q)", code)
		}
		return fmt.Errorf("the hub denies access with %s%s; %s", status, reason, advice)
	}
	if wait, asked := askedWait(response); asked {
		return c.unreachable(busyError{status + reason, wait})
	}
	return c.unreachable(fmt.Errorf("it, or a proxy on the way, answered %s%s", status, reason))
}

// askedWait reads RateLimit and Retry-After.
func askedWait(response *http.Response) (wait time.Duration, asked bool) {
	after := response.Header.Get("Retry-After")
	// RateLimit comes with every answer, and is the cause only of a 429 with no quota left.
	if quota := usedUpQuota.FindStringSubmatch(response.Header.Get("RateLimit")); quota != nil && response.StatusCode == http.StatusTooManyRequests {
		after = quota[1]
	}
	if seconds, err := strconv.ParseUint(after, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	date, err := http.ParseTime(after)
	return max(0, time.Until(date).Round(time.Second)), err == nil
}

func (c *client) unreachable(cause error) error {
	return fmt.Errorf("%w at %s: %w", ErrUnreachable, c.endpoint.Host, cause)
}
