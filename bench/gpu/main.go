// Command gpu owns the measurements of the GPU bundle that are not Go tests.
//
//	gpu speed [flags] FOLDER      tokens/s through the engine, with dummy weights
//	gpu arrival [flags] FOLDER    decode's inter-token latency while KV arrives
//	gpu logits [flags] FOLDER...  logits against those that transformers gave
//
// transformers_speed.py and transformers_logits.py are the other side of speed
// and logits. docs/dev/gpu-bundle.md says what is measured.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/baton-serving/baton/internal/cluster/defaults"
)

const blockSize = defaults.BlockSize

var commands = map[string]func(args []string) error{
	"speed": speedCommand, "arrival": arrivalCommand, "logits": logitsCommand, exporterCommandName: exporterCommand,
}

func main() {
	err := errors.New("usage: speed [flags] FOLDER, arrival [flags] FOLDER, or logits [flags] FOLDER...; -h lists the flags")
	if len(os.Args) > 1 && commands[os.Args[1]] != nil {
		err = commands[os.Args[1]](os.Args[2:])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "gpu:", err)
		os.Exit(1)
	}
}

func divideUp(n, divisor int) int { return (n + divisor - 1) / divisor }
