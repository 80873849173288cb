package hub

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
)

// fetcher fills one model's cache from the hub.
type fetcher struct {
	client  *client
	cache   repoCache
	noLocks sync.Once
}

// fetchModel completes the snapshot that revision names.
func (f *fetcher) fetchModel(ctx context.Context, revision string, opts Options) (snapshot, error) {
	commit, err := f.client.resolveRevision(ctx, revision)
	if err != nil {
		return snapshot{}, err
	}
	// From here on files are named by commit, so a push to the branch cannot mix
	// two versions of the model.
	snap := snapshot{f.cache, commit}
	if err := f.fetch(ctx, snap, configFile); err != nil {
		return snapshot{}, err
	}
	if err := f.cache.setRef(revision, commit); err != nil {
		return snapshot{}, err
	}
	if opts.CheckConfig != nil {
		if err := opts.CheckConfig(snap.dir()); err != nil {
			return snapshot{}, err
		}
	}
	for _, file := range optionalFiles {
		if err := f.fetchIfPresent(ctx, snap, file); err != nil {
			return snapshot{}, err
		}
	}
	if opts.SkipWeights {
		return snap, nil
	}
	return snap, f.fetchWeights(ctx, snap)
}

func (f *fetcher) fetchWeights(ctx context.Context, snap snapshot) error {
	weightFile, found := snap.cachedWeightFile()
	for i := 0; !found && i < len(weightFiles); i++ {
		weightFile = weightFiles[i]
		if err := f.fetchIfPresent(ctx, snap, weightFile); err != nil {
			return err
		}
		found = snap.has(weightFile)
	}
	if !found {
		return fmt.Errorf("no weights that Baton can read: the hub has none of %s", strings.Join(weightFiles, ", "))
	}
	shards, err := snap.shards(weightFile)
	if err != nil {
		return err
	}
	for _, shard := range shards {
		if err := f.fetch(ctx, snap, shard); err != nil {
			return err
		}
	}
	return nil
}

func (f *fetcher) fetchIfPresent(ctx context.Context, snap snapshot, file string) error {
	if snap.settled(file) {
		return nil
	}
	err := f.fetch(ctx, snap, file)
	if errors.Is(err, errNoSuchFile) && !errors.Is(err, errNotInCommit) {
		// Ask once more, since a mirror's transient 404 would change the model's answers until the next start.
		err = f.fetch(ctx, snap, file)
	}
	switch {
	case errors.Is(err, errNotInCommit):
		return snap.markAbsent(file)
	case errors.Is(err, errNoSuchFile):
		return nil
	}
	return err
}

func (f *fetcher) fetch(ctx context.Context, snap snapshot, file string) error {
	if snap.has(file) {
		return nil
	}
	remote, err := f.client.stat(ctx, snap.commit, file)
	if err == nil {
		err = f.ensureBlob(ctx, remote)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	return snap.link(file, remote.etag)
}
