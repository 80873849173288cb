// Package sealed owns the TCP streams that carry KV under a cluster key, since
// CURVE is too slow for that, and the PortMux that lets them share the KV port.
//
// A stream belongs to one ZMQ link, which brings its Secret and announces each
// record with a header and a size. So a stream is nothing but ciphertext, and
// nothing is allocated on a stranger's word.
package sealed

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/baton-serving/baton/kvconnector/internal/handoff"
)

const (
	keyBytes = 16
	tagBytes = 16
)

var errForged = fmt.Errorf("%w: sealed KV was changed on its way", handoff.ErrUnauthentic)

// Secret is the key of one stream, and is never used for another.
type Secret [32]byte

// NewSecret returns a random secret.
func NewSecret() (secret Secret) {
	_, _ = rand.Read(secret[:]) // it never fails
	return secret
}

func (s Secret) derive(label string, bytes int) []byte {
	return must(hkdf.Expand(sha256.New, s[:], label, bytes))
}

// ticket tells the PortMux which stream a connection is for. It is sent in the clear.
type ticket [16]byte

func (s Secret) ticket() ticket { return ticket(s.derive("ticket", len(ticket{}))) }

// direction names the end that seals.
type direction string

const (
	fromDialler  direction = "dialler"
	fromListener direction = "listener"
)

// records numbers the records of one direction. A record opens only at its own
// place, and only with the header that it was sealed for.
type records struct {
	secret    Secret
	direction direction
	count     uint64
}

// next gives each record a key of its own, so no link outlives GCM's limits.
func (r *records) next() (_ cipher.AEAD, nonce []byte) {
	nonce = binary.BigEndian.AppendUint64(make([]byte, 4, 12), r.count)
	r.count++
	key := r.secret.derive(string(r.direction)+string(nonce), keyBytes)
	return must(cipher.NewGCM(must(aes.NewCipher(key)))), nonce
}

func (r *records) seal(dst, header, payload []byte) []byte {
	gcm, nonce := r.next()
	return gcm.Seal(dst, nonce, payload, header)
}

// open decrypts record in place.
func (r *records) open(header, record []byte) ([]byte, error) {
	gcm, nonce := r.next()
	payload, err := gcm.Open(record[:0], nonce, record, header)
	if err != nil {
		return nil, errForged
	}
	return payload, nil
}

// must is for the calls that fail only for a wrong length, and these are constants.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
