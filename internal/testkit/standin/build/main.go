// Command build compiles the stand-in GPU libraries and prints their folder,
// for scripts. Point BATON_LIBCUDA and BATON_LIBNCCL at the files in it.
package main

import (
	"fmt"
	"os"

	"github.com/baton-serving/baton/internal/testkit/standin"
)

func main() {
	dir, err := standin.Build()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(dir)
}
