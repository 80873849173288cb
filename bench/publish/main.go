// Command publish gives the Python benchmarks the table type of the others. It reads
// {"model": ..., "tables": [...]} as JSON and prints the tables. Given the arguments
// FOLDER and NAME, it also saves them as a summary.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/baton-serving/baton/bench/internal/summary"
)

func main() {
	s := summary.New("")
	if err := json.NewDecoder(os.Stdin).Decode(&s); err != nil {
		log.Fatal(err)
	}
	fmt.Print(s.Markdown())
	if len(os.Args) == 3 {
		if err := s.Save(os.Args[1], os.Args[2]); err != nil {
			log.Fatal(err)
		}
	}
}
