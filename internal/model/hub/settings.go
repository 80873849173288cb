package hub

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// settings is the environment, read as huggingface_hub reads it.
type settings struct {
	endpoint *url.URL
	cacheDir string
	token    string
	// tokenWithheld says that there is a token, which the user does not want sent.
	tokenWithheld bool
	offline       bool
	// contactTimeout bounds the wait for the hub's first answer.
	contactTimeout time.Duration
	// optionalTimeout takes its place if the cached model can be served as it is.
	optionalTimeout time.Duration
	// stallTimeout bounds every later wait for a byte.
	stallTimeout time.Duration
	retryPause   time.Duration
	// maxBusyWait bounds the waits that the hub asks for, while nothing arrives.
	maxBusyWait time.Duration
	tryLock     func(*flock.Flock) (bool, error)
}

// abandonAfter is how long another process's download may stand still before it counts as abandoned.
// A live process gives up on a stalled download sooner.
func (s settings) abandonAfter() time.Duration { return (maxAttempts + 1) * s.stallTimeout }

func isTrue(value string) bool {
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(value))
}

func settingsFromEnv() (settings, error) {
	s := settings{
		offline:         isTrue(cmp.Or(os.Getenv("HF_HUB_OFFLINE"), os.Getenv("TRANSFORMERS_OFFLINE"))),
		contactTimeout:  9 * time.Second,
		optionalTimeout: time.Second,
		stallTimeout:    30 * time.Second,
		retryPause:      500 * time.Millisecond,
		maxBusyWait:     11 * time.Minute, // spans two of the hub's five-minute quota windows
		tryLock:         (*flock.Flock).TryLock,
	}
	if timeout, err := time.ParseDuration(os.Getenv("HF_HUB_DOWNLOAD_TIMEOUT") + "s"); err == nil && timeout > 0 {
		s.stallTimeout = timeout
	}

	endpoint, err := url.Parse(strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"))
	if err != nil || endpoint.Host == "" || (endpoint.Scheme != "http" && endpoint.Scheme != "https") {
		return s, errors.New("HF_ENDPOINT must be a URL that starts with https:// or http://")
	}
	s.endpoint = endpoint

	userHome, homeErr := os.UserHomeDir()
	path := func(variable, fallback string) string {
		value := cmp.Or(os.Getenv(variable), fallback)
		if rest, ok := strings.CutPrefix(value, "~/"); ok && homeErr == nil {
			return filepath.Join(userHome, rest)
		}
		return value
	}
	hfHome := path("HF_HOME", filepath.Join(path("XDG_CACHE_HOME", "~/.cache"), "huggingface"))
	s.cacheDir = path("HF_HUB_CACHE", path("HUGGINGFACE_HUB_CACHE", filepath.Join(hfHome, "hub")))
	if strings.HasPrefix(s.cacheDir, "~/") {
		return s, fmt.Errorf("no folder for the model cache: %w; set HF_HOME", homeErr)
	}

	s.token = strings.TrimSpace(cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN")))
	if s.token == "" {
		// Public models need no token, so a missing file is no error.
		saved, _ := os.ReadFile(path("HF_TOKEN_PATH", filepath.Join(hfHome, "token")))
		s.token = strings.TrimSpace(string(saved))
	}
	if s.token != "" && isTrue(os.Getenv("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
		s.token, s.tokenWithheld = "", true
	}
	if strings.ContainsFunc(s.token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return s, errors.New("HF_TOKEN, or the token file, holds characters that no token has")
	}
	return s, nil
}
