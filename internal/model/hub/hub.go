// Package hub turns a model's name into a folder. It owns Baton's use of the
// Hugging Face hub and of the hub cache, which it shares with Python's
// huggingface_hub: either reads what the other wrote.
//
// Any number of processes may resolve one model at once; each file is
// downloaded by one of them. A cached revision is never checked for updates.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// ErrUnreachable marks failures in which the hub did not say whether it has the model:
// no network, a refusing proxy, an outage, or HF_HUB_OFFLINE with nothing cached.
var ErrUnreachable = errors.New("cannot reach the model hub")

// Options adjusts Resolve. The zero value fetches the main branch silently.
type Options struct {
	// Revision is a branch, tag or commit.
	Revision string
	// Progress gets a bar if it is a terminal, and a few plain lines otherwise.
	Progress io.Writer
	// SkipWeights fetches only the configuration and the tokenizer.
	SkipWeights bool
	// CheckConfig, if set, is given the folder as soon as config.json is in it, and
	// its error ends the download.
	CheckConfig func(dir string) error
}

var modelName = regexp.MustCompile(`^(\w[\w.-]*/)?\w[\w.-]*$`)

// Resolve returns a folder that holds the model. A folder is returned as it is.
// A name is looked up in the cache, and whatever serving needs and the cache
// lacks is downloaded.
func Resolve(ctx context.Context, nameOrDir string, opts Options) (dir string, err error) {
	if nameOrDir == "" {
		return "", errors.New("the model's name is empty")
	}
	info, err := os.Stat(nameOrDir)
	switch {
	case err == nil && info.IsDir():
		return nameOrDir, nil
	case err == nil:
		return "", fmt.Errorf("model %q is a file; give the folder that holds config.json", nameOrDir)
	case modelName.MatchString(nameOrDir) && !strings.Contains(nameOrDir, "--"):
		// The cache spells "/" as "--", so the hub allows no name that has it.
	case errors.Is(err, os.ErrNotExist):
		return "", fmt.Errorf("model folder %q does not exist (a hub name would look like owner/model)", nameOrDir)
	default:
		return "", fmt.Errorf("model folder: %w", err)
	}

	settings, err := settingsFromEnv()
	if err == nil {
		dir, err = resolveName(ctx, settings, nameOrDir, opts)
	}
	if err != nil {
		return "", fmt.Errorf("model %s: %w", nameOrDir, err)
	}
	return dir, nil
}

func resolveName(ctx context.Context, settings settings, name string, opts Options) (string, error) {
	revision := cmp.Or(opts.Revision, "main")
	if !filepath.IsLocal(revision) {
		return "", fmt.Errorf("revision %q is not a branch, tag or commit", revision)
	}
	cached, found := newRepoCache(settings.cacheDir, name).lookup(revision)
	usable := found && cached.usable(opts.SkipWeights)
	switch {
	case usable && (settings.offline || len(cached.unsettled()) == 0):
		return cached.dir(), nil
	case settings.offline:
		return "", fmt.Errorf("%w: HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is set, and %s has no complete copy", ErrUnreachable, settings.cacheDir)
	case usable:
		// Stay on the commit whose weights are here, and do not keep a model that
		// can be served waiting on a silent or busy hub.
		revision = cached.commit
		settings.contactTimeout, settings.maxBusyWait, settings.retryPause = settings.optionalTimeout, 0, 0
	}

	client := newClient(settings, name, opts.Progress)
	defer client.transport.CloseIdleConnections()
	snap, err := client.fetchModel(ctx, revision, opts)
	switch {
	case err == nil:
		// Most such files do not exist, so this is reported only at the first start.
		if unsettled := snap.unsettled(); len(unsettled) > 0 && !usable {
			notify(opts.Progress, "Going on without %s of %s: %s answers 404 but does not say that the model lacks them, so each start asks again",
				strings.Join(unsettled, ", "), name, settings.endpoint.Host)
		}
		return snap.dir(), nil
	case ctx.Err() != nil:
		return "", ctx.Err()
	case usable:
		notify(opts.Progress, "Using the cached %s without checking for optional files: %v", name, err)
		return cached.dir(), nil
	}
	return "", err
}
