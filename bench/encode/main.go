// Command encode is Baton's side of bench/tokenizer_compare.py. It prints where a
// model's folder is, and then answers each line of JSON on its input, a tokenizer
// and a text, with the time that encoding took.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/baton-serving/baton/bench/internal/jsonpipe"
	"github.com/baton-serving/baton/internal/model/hub"
	"github.com/baton-serving/baton/internal/text/tokenizer"
)

type question struct {
	// Tokenizer is the content of a tokenizer.json.
	Tokenizer string `json:"tokenizer"`
	Text      string `json:"text"`
}

type answer struct {
	// Seconds are for a tokenizer that was just loaded, and then for the same again.
	Seconds [2]float64 `json:"seconds"`
	IDs     []int32    `json:"ids"`
}

func main() {
	name := flag.String("model", "", "a Hugging Face name or a folder")
	flag.Parse()
	runtime.GOMAXPROCS(1) // the collector gets no core of its own
	if err := serve(*name); err != nil {
		fmt.Fprintln(os.Stderr, "encode:", err)
		os.Exit(1)
	}
}

func serve(name string) error {
	dir, err := hub.Resolve(context.Background(), name, hub.Options{SkipWeights: true})
	if err != nil {
		return err
	}
	return jsonpipe.Serve(map[string]string{"folder": dir}, encode)
}

func encode(asked question) (answer, error) {
	encoder, err := tokenizer.Load(map[string][]byte{"tokenizer.json": []byte(asked.Tokenizer)})
	if err != nil {
		return answer{}, err
	}
	runtime.GC() // of what loading left
	var result answer
	for i := range result.Seconds {
		began := time.Now()
		result.IDs = encoder.Encode(asked.Text, false)
		result.Seconds[i] = time.Since(began).Seconds()
	}
	return result, nil
}
