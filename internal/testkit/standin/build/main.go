// Command build compiles the stand-in GPU libraries and prints their folder,
// for scripts. Point BATON_LIBCUDA and BATON_LIBNCCL at the files in it.
package main

import (
	"fmt"
	"log"

	"github.com/baton-serving/baton/internal/testkit/standin"
)

func main() {
	dir, err := standin.Build()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(dir)
}
