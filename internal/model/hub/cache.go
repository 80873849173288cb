package hub

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/renameio/v2"
)

var commitHash = regexp.MustCompile(`^[0-9a-f]{40}$`)

// repoCache is one model's part of the hub cache:
//
//	models--OWNER--NAME/refs/REVISION           holds a commit
//	models--OWNER--NAME/blobs/ETAG              a verified file
//	models--OWNER--NAME/snapshots/COMMIT/FILE   a link to a blob
//	models--OWNER--NAME/.no_exist/COMMIT/FILE   the commit has no such file
//	.locks/models--OWNER--NAME/ETAG.lock        held while that blob is written
//
// Entries appear atomically, so readers need no lock.
type repoCache struct{ root, lockDir string }

func newRepoCache(cacheDir, name string) repoCache {
	folder := "models--" + strings.ReplaceAll(name, "/", "--")
	return repoCache{root: filepath.Join(cacheDir, folder), lockDir: filepath.Join(cacheDir, ".locks", folder)}
}

func (c repoCache) blobPath(etag string) string { return filepath.Join(c.root, "blobs", etag) }

func (c repoCache) hasBlob(remote remoteFile) bool {
	info, err := os.Stat(c.blobPath(remote.etag))
	return err == nil && info.Size() == remote.size
}

func (c repoCache) lockPath(etag string) string { return filepath.Join(c.lockDir, etag+".lock") }

// lookup returns the snapshot that revision was last seen to name.
func (c repoCache) lookup(revision string) (snapshot, bool) {
	commit := revision
	if ref, err := os.ReadFile(filepath.Join(c.root, "refs", revision)); err == nil {
		commit = strings.TrimSpace(string(ref))
	}
	return snapshot{c, commit}, commitHash.MatchString(commit)
}

func (c repoCache) setRef(revision, commit string) error {
	if revision == commit {
		return nil
	}
	return writeAtomically(filepath.Join(c.root, "refs", revision), commit)
}

// snapshot is the cached files of one commit.
type snapshot struct {
	cache  repoCache
	commit string
}

func (s snapshot) dir() string { return filepath.Join(s.cache.root, "snapshots", s.commit) }

func (s snapshot) path(file string) string { return filepath.Join(s.dir(), file) }

func (s snapshot) absentPath(file string) string {
	return filepath.Join(s.cache.root, ".no_exist", s.commit, file)
}

// has is false for a link whose blob was deleted.
func (s snapshot) has(file string) bool { return exists(s.path(file)) }

// settled reports whether file is here or is known to be absent.
func (s snapshot) settled(file string) bool { return s.has(file) || exists(s.absentPath(file)) }

func (s snapshot) markAbsent(file string) error { return writeAtomically(s.absentPath(file), "") }

func (s snapshot) link(file, etag string) error {
	dir := filepath.Dir(s.path(file))
	target, err := filepath.Rel(dir, s.cache.blobPath(etag))
	if err := cmp.Or(err, os.MkdirAll(dir, 0o777)); err != nil {
		return err
	}
	return renameio.Symlink(target, s.path(file))
}

func writeAtomically(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return renameio.WriteFile(path, []byte(text), 0o666, renameio.WithTempDir(filepath.Dir(path)))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
