package hub

import (
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	partialSuffix = ".incomplete"
	// partialTag sets Baton's unfinished downloads apart from Python's, which are Python's to remove.
	partialTag = ".baton-"
)

var errChecksum = errors.New("the download does not match the hub's checksum, and was discarded")

// partialFile is a download under way. No other process ever writes to it, because
// on Lustre, GPFS and some NFS mounts a lock does not keep out other machines.
type partialFile struct {
	file   *os.File
	remote remoteFile
	size   int64
	onGrow func(size int64)
}

func (c repoCache) newPartial(remote remoteFile) (*partialFile, error) {
	blob := c.blobPath(remote.etag)
	if err := os.MkdirAll(filepath.Dir(blob), 0o777); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(blob+partialTag+rand.Text()+partialSuffix, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
	return &partialFile{file: file, remote: remote}, err
}

// resumeFrom starts with a copy of another download, whose writer may still be alive.
// What cannot be copied is downloaded.
func (p *partialFile) resumeFrom(path string) {
	if source, err := os.Open(path); err == nil {
		defer source.Close()
		p.size, _ = io.CopyN(p.file, source, p.remote.size)
	}
}

func (p *partialFile) append(data []byte) error {
	n, err := p.file.WriteAt(data, p.size)
	p.size += int64(n)
	p.onGrow(p.size)
	return err
}

func (p *partialFile) restart() error {
	p.size = 0
	return p.file.Truncate(0)
}

// verify reads back what is on disk. It checks the size alone if a mirror's ETag is not a digest.
func (p *partialFile) verify() error {
	if err := p.file.Sync(); err != nil {
		return err
	}
	digest := newDigest(p.remote)
	size, err := io.Copy(digest, io.NewSectionReader(p.file, 0, p.remote.size+1))
	if err != nil {
		return err
	}
	want, err := hex.DecodeString(p.remote.etag)
	isDigest := err == nil && len(want) == digest.Size()
	if size != p.remote.size || isDigest && string(digest.Sum(nil)) != string(want) {
		return errChecksum
	}
	return nil
}

// newDigest returns the hash behind the file's ETag: the object id for a file
// kept in Git, and SHA-256 for a large one.
func newDigest(remote remoteFile) hash.Hash {
	if len(remote.etag) != hex.EncodedLen(sha1.Size) {
		return sha256.New()
	}
	digest := sha1.New()
	fmt.Fprintf(digest, "blob %d\x00", remote.size)
	return digest
}

// partials lists a blob's unfinished downloads, by any program.
func (c repoCache) partials(etag string) (found []fs.FileInfo) {
	entries, _ := os.ReadDir(filepath.Dir(c.blobPath(etag)))
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, etag+".") && strings.HasSuffix(name, partialSuffix) {
			if info, err := entry.Info(); err == nil {
				found = append(found, info)
			}
		}
	}
	return found
}

// longestPartial returns the path of the download that has come furthest, or "".
func (c repoCache) longestPartial(etag string) (path string) {
	var longest int64
	for _, info := range c.partials(etag) {
		if info.Size() > longest {
			path, longest = c.blobPath(info.Name()), info.Size()
		}
	}
	return path
}

// removePartials deletes the unfinished downloads for which stale holds, given their last write.
func (c repoCache) removePartials(etag string, stale func(written time.Time) bool) {
	for _, info := range c.partials(etag) {
		ours := strings.HasPrefix(info.Name(), etag+partialTag) || info.Name() == etag+partialSuffix
		if ours && stale(info.ModTime()) {
			_ = os.Remove(c.blobPath(info.Name())) // It only takes room.
		}
	}
}
