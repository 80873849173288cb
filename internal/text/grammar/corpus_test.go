package grammar

import (
	"encoding/json"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

var (
	corpus        = flag.String("corpus", "", "a folder whose subfolders hold JSON Schemas, one in each .json file")
	corpusOutputs = flag.String("corpus-outputs", "", "a file for the random outputs of -corpus, as JSON lines, to check with another validator")
	corpusWalks   = flag.Int("corpus-walks", 10, "how many random outputs to try for each schema of -corpus")
)

// TestCorpus reports how many schemas of a folder compile, and checks random outputs of each.
func TestCorpus(t *testing.T) {
	if *corpus == "" {
		t.Skip("needs -corpus")
	}
	files, _ := filepath.Glob(filepath.Join(*corpus, "*", "*.json"))
	if len(files) == 0 {
		t.Fatalf("%s has no schemas in its subfolders", *corpus)
	}
	var lines []byte
	accepted, partial, finished := 0, 0, 0
	for _, file := range files {
		schema, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		// The front end has decoded a request's schema, so its white space is gone.
		schema, err = json.Marshal(json.RawMessage(schema))
		if err != nil {
			t.Fatal(err)
		}
		g, err := Compile(t.Context(), Schema("schema", schema))
		if err != nil {
			t.Logf("%s is refused: %.400v", file, err)
			continue
		}
		accepted++
		if g.Omission() != nil {
			partial++
			t.Logf("%s has a part left out: %.400v", file, g.Omission())
		}
		random, judge := rand.New(rand.NewPCG(11, 11)), oracle{decode(string(schema))}
		for range *corpusWalks {
			text, ended := randomOutput(t, g, random, 3000, nil)
			if !ended {
				continue
			}
			finished++
			if !judge.validText(text) {
				t.Errorf("%s allows %s", file, text)
			}
			line, _ := json.Marshal(map[string]string{"schema": file, "output": text}) // strings always encode
			lines = append(append(lines, line...), '\n')
		}
	}
	t.Logf("%d of %d schemas are accepted, %d of them with a part left out, and %d outputs were checked", accepted, len(files), partial, finished)
	if *corpusOutputs != "" {
		if err := os.WriteFile(*corpusOutputs, lines, 0o600); err != nil {
			t.Fatal(err)
		}
	}
}
