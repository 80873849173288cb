package checkpoint

import (
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

const (
	safetensorsName = "model.safetensors"
	torchName       = "pytorch_model.bin"
)

func writeFile(t *testing.T, dir, name, content string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func fixture(t testing.TB, folder, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", folder, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func safetensorsWith(header string) string {
	return string(littleEndian(uint64(len(header)))) + header + "12345678"
}

func checkOneLine(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	if strings.Contains(err.Error(), "\n") || len(err.Error()) > 2000 {
		t.Errorf("not one short line: %q", err)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error %q lacks %q", err, part)
		}
	}
}

func TestBadFilesAreRefusedCheaply(t *testing.T) {
	const index = safetensorsName + indexSuffix
	legacy := fixture(t, "legacy", torchName)
	longString := "X\x00\x10\x00\x00" + strings.Repeat("x", 4096)
	tests := []struct{ name, file, content, want string }{
		{"LFS pointer", safetensorsName, "version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"},
		{"trailing bytes", safetensorsName, safetensorsWith(`{"a":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}`), "4 bytes follow its last tensor"},
		{"web page", torchName, "<!DOCTYPE html>", "web page"},
		{"other format", "model.gguf", "GGUF", "unsupported weight format"},
		{"shard without index", "model-00001-of-00002.safetensors", "", "not listed by any index"},
		{"huge header", safetensorsName, "\xff\xff\xff\xff\xff\xff\xff\x7f{}", "header claims"},
		{"header not JSON", safetensorsName, safetensorsWith("{"), "not a JSON object"},
		{"no tensors", safetensorsName, safetensorsWith("{}"), "no tensors"},
		{"bad entry", safetensorsName, safetensorsWith(`{"a\nb":1}`), "needs a dtype"},
		{"wrong size", safetensorsName, safetensorsWith(`{"a":{"dtype":"F32","shape":[3],"data_offsets":[0,8]}}`), "takes 12 bytes"},
		{"overflowing shape", safetensorsName, safetensorsWith(`{"a":{"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]}}`), "impossible shape"},
		{"negative offset", safetensorsName, safetensorsWith(`{"a":{"dtype":"F32","shape":[1],"data_offsets":[-4,0]}}`), "impossible data_offsets"},
		{"overflowing offset", safetensorsName, safetensorsWith(`{"a":{"dtype":"U8","shape":[1],"data_offsets":[9223372036854775806,9223372036854775807]}}`), "truncated"},
		{"index not JSON", index, "{", "not valid JSON"},
		{"empty index", index, "{}", "lists no tensors"},
		{"missing shard", index, `{"weight_map":{"a":"gone.safetensors"}}`, "gone.safetensors: file does not exist"},
		{"shard above", index, `{"weight_map":{"a":"../x"}}`, "not a file inside the folder"},
		{"absolute shard", index, `{"weight_map":{"a":"/x"}}`, "not a file inside the folder"},
		{"shard is a folder", index, `{"weight_map":{"a":"."}}`, "not a regular file"},
		{"tar", torchName, strings.Repeat("\x00", 257) + "ustar", "tar format"},
		{"plain pickle", torchName, "\x80\x02}.", "not a PyTorch checkpoint"},
		{"code", torchName, "\x80\x02cbuiltins\nprint\n)R.", `"builtins.print"; Baton runs no code`},
		{"whole module", torchName, fixture(t, "whole-module", torchName), "torch.nn.modules.linear.Linear"},
		{"huge string", torchName, "\x80\x02X\xff\xff\xff\xff", "string claims"},
		{"huge frame", torchName, "\x80\x04\x95\xff\xff\xff\xff\xff\x00\x00\x00N.", "not a PyTorch checkpoint"},
		{"repeated string", torchName, "\x80\x02(" + longString + "q\x00" + strings.Repeat("h\x00", 100_000) + "t)R.", "too large"},
		{"key without value", torchName, "\x80\x02}(Nu.", "malformed"},
		{"big-endian", torchName, strings.Replace(legacy, "little_endianq\x02\x88", "little_endianq\x02\x89", 1), "big-endian"},
		{"view past its storage", torchName, strings.Replace(legacy, "QK\x06", "QK\x07", 1), "does not fit its storage"},
		{"flipped pickle", torchName, strings.Replace(fixture(t, "zip", torchName), "embed", "ember", 1), "wrong checksum"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			dir := t.TempDir()
			writeFile(t, dir, test.file, test.content)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := Open(dir)
			runtime.ReadMemStats(&after)
			checkOneLine(t, err, test.file, test.want)
			if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 4<<20 {
				t.Errorf("allocated %d bytes", allocated)
			}
		})
	}
}

func TestEveryTruncationIsNamed(t *testing.T) {
	for folder, name := range map[string]string{"safetensors": safetensorsName, "zip": torchName, "legacy": torchName} {
		dir := copyFixture(t, folder)
		for size := len(fixture(t, folder, name)) - 1; size >= 0; size-- {
			if err := os.Truncate(filepath.Join(dir, name), int64(size)); err != nil {
				t.Fatal(err)
			}
			_, err := Open(dir)
			checkOneLine(t, err, name, "truncated")
		}
	}
}

func TestIndexThatMisplacesATensor(t *testing.T) {
	dir := copyFixture(t, "safetensors-shards")
	writeFile(t, dir, safetensorsName+indexSuffix, `{"weight_map":{"embed":"model-00002-of-00002.safetensors"}}`)
	_, err := Open(dir)
	checkOneLine(t, err, "model-00002-of-00002.safetensors", `lacks tensor "embed"`)
}

func FuzzSafetensors(f *testing.F) { fuzzFile(f, safetensorsName, "safetensors") }

func FuzzTorch(f *testing.F) { fuzzFile(f, torchName, "legacy", "zip", "zip-protocol4", "unusual") }

// fuzzFile checks that a file is either refused in one line or readable in full.
func fuzzFile(f *testing.F, name string, seeds ...string) {
	for _, folder := range seeds {
		f.Add(fixture(f, folder, name))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, content string) {
		writeFile(t, dir, name, content)
		// Overwriting a file makes some file systems flush it, which is slow.
		defer os.Remove(filepath.Join(dir, name))
		c, err := Open(dir)
		if err != nil {
			checkOneLine(t, err, name)
			return
		}
		defer c.Close()
		for _, tensor := range c.tensors {
			if tensor.strided {
				continue
			}
			if n, err := io.Copy(io.Discard, io.NewSectionReader(tensor, 0, tensor.Size())); err != nil || n != tensor.Size() {
				t.Errorf("%q: read %d of %d bytes: %v", tensor.Name, n, tensor.Size(), err)
			}
		}
	})
}
