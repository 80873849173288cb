package trust

import (
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/baton-serving/baton/internal/jsonfile"
)

// KeyVariable holds the cluster key where no file is named.
const KeyVariable = "BATON_CLUSTER_KEY"

const (
	minKeyCharacters = 32
	maxKeyBytes      = 64 << 10
	keyAdvice        = "`openssl rand -hex 32` makes a good one"
)

// Key is the cluster key. The zero value is no key. It does not print, and the
// pointer keeps it from printing as an unexported field too.
type Key struct{ secret *string }

// NewKey returns a random key.
func NewKey() Key { return Key{new(rand.Text() + rand.Text())} }

// ParseKey accepts a secret as people save it: with a BOM or a line ending, or as UTF-16.
func ParseKey(text string) (Key, error) {
	if len(text) > maxKeyBytes {
		return Key{}, fmt.Errorf("the cluster key is longer than %d bytes", maxKeyBytes)
	}
	text = strings.TrimFunc(string(jsonfile.UTF8([]byte(text))), func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
	// The key must survive the environment, and a file of several lines a change of line endings.
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return Key{}, errors.New("the cluster key is not text; " + keyAdvice)
	}
	if length := utf8.RuneCountInString(text); length < minKeyCharacters {
		return Key{}, fmt.Errorf("the cluster key has %d characters, and needs %d or more; %s", length, minKeyCharacters, keyAdvice)
	}
	return Key{&text}, nil
}

// LoadKey reads the key from file, or else from KeyVariable. With neither it returns no key.
func LoadKey(file string) (key Key, err error) {
	text, source := os.Getenv(KeyVariable), KeyVariable
	if file != "" {
		source = "--cluster-key-file"
		text, err = readKeyFile(file)
	} else if text == "" {
		return Key{}, nil
	}
	if err == nil {
		key, err = ParseKey(text)
	}
	if err != nil {
		return Key{}, fmt.Errorf("%s: %w", source, err)
	}
	return key, nil
}

func readKeyFile(name string) (string, error) {
	data, err := jsonfile.ReadHead(name, maxKeyBytes+1)
	if cause, ok := errors.AsType[*os.PathError](err); ok && cause.Op == "open" && !strings.ContainsAny(name, "/.") && len(name) >= minKeyCharacters {
		return "", fmt.Errorf("%w; the flag takes the name of a file, not the key itself", cause.Err)
	}
	return string(data), err
}

// IsZero reports whether there is no key.
func (k Key) IsZero() bool { return k.secret == nil }

// Secret returns the key's text, or "" if there is none.
func (k Key) Secret() string {
	if k.IsZero() {
		return ""
	}
	return *k.secret
}

// String says only whether there is a key.
func (k Key) String() string {
	if k.IsZero() {
		return "none"
	}
	return "hidden"
}

// LogValue implements slog.LogValuer.
func (k Key) LogValue() slog.Value { return slog.StringValue(k.String()) }

// Use labels one purpose of the key. What is derived for one tells nothing of another.
type Use string

// The uses. Peers must agree on these words.
const (
	CurveServer Use = "curve server"
	CurveClient Use = "curve client"
	TLSServer   Use = "tls server"
	TLSClient   Use = "tls client"
	KVFiles     Use = "kv files"
	adminToken  Use = "admin token"
)

// Derive returns the 32 secret bytes for a use. It panics if there is no key.
func (k Key) Derive(use Use) []byte {
	derived, err := hkdf.Key(sha256.New, []byte(*k.secret), []byte("baton cluster key v1"), string(use), 32)
	if err != nil {
		panic(err) // only a length beyond HKDF's limit fails
	}
	return derived
}

// AdminToken is the bearer token for admin calls, or "" if there is no key.
// Whoever overhears it cannot join the cluster with it.
func (k Key) AdminToken() string {
	if k.IsZero() {
		return ""
	}
	return hex.EncodeToString(k.Derive(adminToken))
}
