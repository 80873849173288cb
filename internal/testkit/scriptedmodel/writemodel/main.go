// Command writemodel writes the scripted model to a folder, for tests that are not in Go.
package main

import (
	"log"
	"os"

	"github.com/baton-serving/baton/internal/testkit/scriptedmodel"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: writemodel FOLDER")
	}
	if err := scriptedmodel.Write(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
