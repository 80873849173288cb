package trust

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const secret = "thirty-two characters, or more…!"

func TestAKeyFileWorksHoweverItWasSaved(t *testing.T) {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(secret + "\r\n")
	for text, want := range map[string]string{
		secret: "", secret + "\n\n": "", "\ufeff" + secret + "\r\n": "", wide: "",
		"": "has 0 characters", secret[1:]: "has 31 characters", secret + "\xff": "not text", "\x00" + secret: "not text",
		strings.Repeat("k", maxKeyBytes+1): "longer than",
	} {
		file := filepath.Join(t.TempDir(), "key")
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		key, err := LoadKey(file)
		if (want == "" && key.Secret() != secret) || (want != "" && !strings.Contains(fmt.Sprint(err), want)) {
			t.Errorf("%.50q: got %v, want %q", text, err, want)
		}
	}
}

func TestAKeyNeverPrints(t *testing.T) {
	key, _ := ParseKey(secret)
	_, mistaken := LoadKey(secret)
	var out bytes.Buffer
	for _, value := range []any{key, &key, Policy{Key: key}, struct{ policy Policy }{Policy{Key: key}}, mistaken} {
		fmt.Fprintf(&out, "%v %+[1]v %#[1]v %[1]s %[1]q %[1]d", value)
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "value", value)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", value)
		_ = json.NewEncoder(&out).Encode(value)
	}
	if mistaken == nil || strings.Contains(out.String(), secret[:10]) {
		t.Error(out.String())
	}
}

// Other releases must derive the same. The token is what `openssl kdf` gives.
func TestDerivedKeysAreStableAndApart(t *testing.T) {
	key, _ := ParseKey(secret)
	if token := key.AdminToken(); token != "68fe704b7551d8a7795fa6fcd9ab0a7a7419c426b88049af6d7922a4dafad8b5" {
		t.Errorf("the admin token is %s", token)
	}
	seen := map[string]bool{}
	for _, use := range []Use{CurveServer, CurveClient, TLSServer, TLSClient, adminToken} {
		seen[string(key.Derive(use))] = true
	}
	if len(seen) != 5 {
		t.Error("two uses share their bytes")
	}
}
