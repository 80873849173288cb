package args

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
)

func testFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	for _, name := range []string{"port", "max-model-len", "load-format", "block-size", "kv-transfer-config", "hf-overrides", "speculative-config"} {
		flags.String(name, "", "")
	}
	flags.StringSlice("served-model-name", nil, "")
	flags.StringArray("api-key", nil, "")
	flags.Bool("enable-prefix-caching", true, "")
	AddFlags(flags)
	return flags
}

// translate runs in a folder whose c.yaml has config.
func translate(t *testing.T, line, config string) (Translation, error) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("c.yaml", []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	return Translate(testFlags(), strings.Fields(line))
}

func TestCommandLines(t *testing.T) {
	for line, want := range map[string]string{
		"m --max_model_len -1 --port=1":              "--max-model-len=-1 --port=1 -- m",
		"--model m --served-model-name a b --port 1": "--served-model-name=a --served-model-name=b --port=1 -- m",
		"m --max-model 1":                            "--max-model-len=1 -- m",
		"m --api-key a b --api-key c":                "--api-key=a --api-key=b --api-key=c -- m",
		"m --block-size 256":                         "--block-size=128 -- m",
		"--api-key k m":                              "--api-key=k -- m",
		"--no-enable-prefix-caching m":               "--enable-prefix-caching=false -- m",
		"m --no-enable-prefix-caching=false":         "--enable-prefix-caching=true -- m",
		"--trust-remote-code m -pp 1 -O3 -cc.mode=0": "-- m",
		"m --hf_overrides.a_b.c 1 --hf-overrides.a_b.d=x --hf-overrides.e+ y,z": `--hf-overrides={"a_b":{"c":1,"d":"x"},"e":["y","z"]} -- m`,
		"m -sc.method mtp --speculative_config.num_speculative_tokens 1":        `--speculative-config={"method":"mtp","num_speculative_tokens":1} -- m`,
		"m --spec-model org/small --spec_tokens=3":                              `--speculative-config={"model":"org/small","num_speculative_tokens":3} -- m`,
		"m --tokenizer m --no-enable-lora":                                      "-- m",
		"m --load-format safetensors":                                           "--load-format=auto -- m",
		"m --enable-auto-tool-choice --swap-space 4 -- n":                       "-- m n",
	} {
		if got, err := translate(t, line, ""); err != nil || strings.Join(got.Args, " ") != want {
			t.Errorf("%s: got %q, %v; want %s", line, got.Args, err, want)
		}
	}
}

const config = `# saved for vllm serve
model: saved
port: 1
max_model_len: 4k
served-model-name: [a, b]
enable-prefix-caching: no
trust_remote_code: True
cpu-offload-gb: null
kv-transfer-config:
  kv_role: kv_both
`

func TestConfigFiles(t *testing.T) {
	const common = `--max-model-len=4k --served-model-name=a --served-model-name=b --enable-prefix-caching=false --kv-transfer-config={"kv_role":"kv_both"}`
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(config)
	for _, saved := range []string{config, "\ufeff" + strings.ReplaceAll(config, "\n", "\r\n"), utf16, "---\n" + config + "\n---\n"} {
		got, err := translate(t, "--port 2 --config c.yaml", saved)
		if want := common + " --port=2 -- saved"; err != nil || strings.Join(got.Args, " ") != want {
			t.Errorf("%.20q: got %q, %v", saved, got.Args, err)
		}
		if len(got.Idle) != 1 || !strings.HasPrefix(got.Idle[0], "--trust-remote-code: ") {
			t.Errorf("the idle flags are %q", got.Idle)
		}
	}
	for _, line := range []string{"given --config c.yaml --served-model-name c", "--config c.yaml --model given --served-model-name c"} {
		got, err := translate(t, line, config)
		if text := strings.Join(got.Args, " "); err != nil || strings.Contains(text, "name=a") || !strings.HasSuffix(text, "name=c -- given") {
			t.Errorf("%s: got %q, %v", line, got.Args, err)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for _, c := range []struct{ line, config, want string }{
		{line: "m -pp 2", want: "--pipeline-parallel-size 2 cannot be honoured: a worker is one process"},
		{line: "m --enable-lora", want: "--enable-lora cannot be honoured"},
		{line: "m --speculative-model small", want: "use --speculative-config"},
		{line: "m --tokenizer other", want: "the model's own"},
		{line: "m --hf-token secret", want: "--hf-token cannot be honoured"},
		{config: "port: [1, 2]", want: "takes one value"},
		{line: "m --model n", want: "named twice"},
		{line: "m --hf-overrides {} --hf-overrides.a 1", want: "either one JSON object"},
		{line: "m --port.a 1", want: "takes no keys"},
		{line: "m --port", want: "--port needs a value"},
		{line: "m --max 1", want: "unknown flag --max"},
		{line: "m --prot 1", want: "unknown flag --prot"},
		{line: "m --config gone.yaml", want: "no such file"},
		{config: "port: 1\ncpu-offload-gb: 4", want: "c.yaml: line 2: --cpu-offload-gb 4 cannot be honoured"},
		{config: "prot: 1", want: `line 1: unknown key "prot"`},
		{config: "max_model_len: 1\nmax-model-len: 2", want: "line 2: max-model-len is set twice"},
		{config: "enable-prefix-caching: maybe", want: "true or false"},
		{config: "port=1", want: "expected one mapping"},
		{config: "port: 1\n---\nport: 2", want: "expected one mapping"},
		{config: "port: [", want: "not valid YAML"},
		{config: "config: c.yaml", want: "cannot name another"},
	} {
		if c.line == "" {
			c.line = "m --config c.yaml"
		}
		if _, err := translate(t, c.line, c.config); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s, %q: error %v, want one with %q", c.line, c.config, err, c.want)
		}
	}
}

// Whatever is accepted must be something that the flags can parse.
func FuzzTranslate(f *testing.F) {
	f.Add("m -tp 1 --served-model-name a b --no-enable-prefix-caching", config)
	f.Fuzz(func(t *testing.T, line, saved string) {
		flags := testFlags()
		tr := translator{flags: flags}
		fromFile, _ := tr.parseConfig("c.yaml", []byte(saved))
		given, operands, _ := tr.readCommandLine(strings.Fields(line))
		settings, _, _ := tr.takeModel(append(fromFile, given...), operands)
		settings, _ = joinDotted(settings)
		for _, s := range settings {
			_ = tr.apply(s)
		}
		if err := flags.Parse(tr.Args); err != nil && !strings.Contains(err.Error(), "served-model-name") {
			t.Errorf("%q: %v", tr.Args, err)
		}
	})
}
