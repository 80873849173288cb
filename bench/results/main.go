// Command results prints docs/reference/results.md. page.md.tmpl has the page's prose,
// and each YAML file beside it is the summary of a published run.
package main

import (
	"embed"
	"fmt"
	"io"
	"log"
	"os"
	"text/template"

	"github.com/baton-serving/baton/bench/internal/summary"
)

//go:embed page.md.tmpl *.yaml
var files embed.FS

func main() {
	if err := render(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func render(to io.Writer) error {
	page, err := template.New("page.md.tmpl").Funcs(template.FuncMap{"summary": read}).ParseFS(files, "page.md.tmpl")
	if err != nil {
		return err
	}
	return page.Execute(to, nil)
}

func read(name string) (summary.Summary, error) {
	text, err := files.ReadFile(name + ".yaml")
	if err != nil {
		return summary.Summary{}, err
	}
	s, err := summary.Parse(text)
	if err != nil {
		return s, fmt.Errorf("%s.yaml: %w", name, err)
	}
	return s, nil
}
