package kvtier

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"regexp"
	"strconv"

	"github.com/baton-serving/baton/internal/blockname"
)

// The disk tier's files, which docs/kv-cache.md describes. A file is a header, a table with an entry
// for each slot, and a record for each slot. Its one writer fills the slots in order, record before entry.
const (
	folderName    = "baton-kv"
	magic         = "BATON-KV"
	formatVersion = 1
	headerBytes   = len(magic) + 4 + 4
	tagBytes      = 16
	entryBytes    = len(blockname.Name{}) + 4 + tagBytes
	maxSlots      = 256
	// fileUnit is what file systems round a file's size up to.
	fileUnit = 4096
)

// fileName matches the files of every version: a space, a random id, and the most bytes that the file will take.
var fileName = regexp.MustCompile(`^([0-9a-f]{16})-[0-9a-f]{32}-([1-9][0-9]{0,14})\.kv$`)

var (
	unwrittenEntry = make([]byte, entryBytes)
	// droppedEntry replaces the entry of a damaged record, so that no worker tries it again.
	droppedEntry = bytes.Repeat([]byte{0xff}, entryBytes)
)

// space is the files that a worker can read: those of its version, key, model, format and numerics.
type space struct {
	id         string
	secret     []byte
	blockBytes int
}

func newSpace(key []byte, identity string, blockBytes int) space {
	secret := derive(key, fmt.Sprintf("%s %d %s", magic, formatVersion, identity))
	return space{fmt.Sprintf("%x", derive(secret, "space")[:8]), secret, blockBytes}
}

func derive(key []byte, label string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(label))
	return mac.Sum(nil)
}

// parseFileName returns false for a file that is not Baton's.
func parseFileName(name string) (spaceID string, size int64, ours bool) {
	parts := fileName.FindStringSubmatch(name)
	if parts == nil {
		return "", 0, false
	}
	size, _ = strconv.ParseInt(parts[2], 10, 64) // the pattern allows no other
	return parts[1], size, true
}

func (s space) newFileName(slots int) string {
	var id [16]byte
	rand.Read(id[:])
	return fmt.Sprintf("%s-%x-%d.kv", s.id, id, s.fileBytes(slots))
}

func entryOffset(slot int) int64 { return int64(headerBytes + slot*entryBytes) }

func (s space) recordOffset(slots, slot int) int64 {
	return entryOffset(slots) + int64(slot)*int64(s.blockBytes+tagBytes)
}

func (s space) fileBytes(slots int) int64 {
	return (s.recordOffset(slots, slots) + fileUnit - 1) / fileUnit * fileUnit
}

// emptyHead returns the header and table of a new file.
func emptyHead(slots int) []byte {
	head := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32([]byte(magic), formatVersion), uint32(slots))
	return append(head, make([]byte, slots*entryBytes)...)
}

// parseHead checks the start of a file that claims so many bytes, and returns its table.
func (s space) parseHead(head []byte, size int64) (table []byte, good bool) {
	if len(head) < headerBytes || string(head[:len(magic)]) != magic || binary.LittleEndian.Uint32(head[len(magic):]) != formatVersion {
		return nil, false
	}
	slots := int(binary.LittleEndian.Uint32(head[len(magic)+4:]))
	if slots < 1 || slots > maxSlots || s.fileBytes(slots) != size || int64(len(head)) < entryOffset(slots) {
		return nil, false
	}
	return head[headerBytes:entryOffset(slots)], true
}

// sealer encrypts and authenticates the parts of one file. Its key comes from the file's random
// name, and no slot is written twice, so a slot's number is a nonce that never repeats.
type sealer struct{ aead cipher.AEAD }

// The kinds of part, which keep the nonces of a slot apart.
const (
	entryPart byte = iota
	recordPart
)

func (s space) sealer(file string) sealer {
	block, err := aes.NewCipher(derive(s.secret, "file "+file))
	if err != nil {
		panic(err) // only a key of another length fails
	}
	aead, err := cipher.NewGCM(block)
	if err != nil {
		panic(err) // only another cipher than AES fails
	}
	return sealer{aead}
}

func nonce(part byte, slot int) []byte {
	n := make([]byte, 12)
	n[0] = part
	binary.LittleEndian.PutUint32(n[8:], uint32(slot))
	return n
}

func (s sealer) sealEntry(slot int, block blockname.Block) []byte {
	return s.aead.Seal(nil, nonce(entryPart, slot), binary.LittleEndian.AppendUint32(block.Prefix[:], block.Kind()), nil)
}

func (s sealer) openEntry(slot int, entry []byte) (block blockname.Block, good bool) {
	plain, err := s.aead.Open(nil, nonce(entryPart, slot), entry, nil)
	if err != nil {
		return block, false
	}
	return blockname.BlockOf(blockname.Name(plain), binary.LittleEndian.Uint32(plain[len(block.Prefix):])), true
}

// sealRecord works in place, so kv must have room for the tag.
func (s sealer) sealRecord(slot int, name blockname.Name, kv []byte) []byte {
	return s.aead.Seal(kv[:0], nonce(recordPart, slot), kv, name[:])
}

// openRecord fills dst, which is as long as the record without its tag.
func (s sealer) openRecord(slot int, name blockname.Name, record, dst []byte) (good bool) {
	_, err := s.aead.Open(dst[:0], nonce(recordPart, slot), record, name[:])
	return err == nil
}
