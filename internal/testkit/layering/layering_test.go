// Package layering_test holds the rules on who may import whom.
package layering_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/baton-serving/baton/"

// graph maps each package to its direct imports. Baton's own packages go by
// their folder.
type graph map[string][]string

// readGraph ignores build tags, so that the rules hold on every platform, and
// leaves out tests, which may wire anything together.
func readGraph(t *testing.T) graph {
	t.Helper()
	root, imports := os.DirFS("../../.."), graph{}
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name()[0] == '.' || entry.Name() == "testdata"):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path.Join("../../..", name), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		list := imports[path.Dir(name)]
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
			list = append(list, strings.TrimPrefix(imported, module))
		}
		imports[path.Dir(name)] = list
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return imports
}

// under returns the packages at or below root.
func (g graph) under(t *testing.T, root string) []string {
	t.Helper()
	var packages []string
	for name := range g {
		if within(name, root) {
			packages = append(packages, name)
		}
	}
	if len(packages) == 0 {
		t.Errorf("no package %s: the rule is out of date", root)
	}
	return packages
}

// chainTo returns a chain of imports that leads from a package into any of roots.
func (g graph) chainTo(from string, roots ...string) []string {
	if within(from, roots...) {
		return []string{from}
	}
	for _, imported := range g[from] {
		if chain := g.chainTo(imported, roots...); chain != nil {
			return append([]string{from}, chain...)
		}
	}
	return nil
}

func within(name string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return strings.HasPrefix(name+"/", root+"/") })
}

func TestProxyAndFrontEndNeverReachTheEngine(t *testing.T) {
	imports := readGraph(t)
	for _, name := range slices.Concat(imports.under(t, "proxy"), imports.under(t, "internal/api/openai")) {
		if chain := imports.chainTo(name, "internal/engine", "internal/model", "internal/device"); chain != nil {
			t.Errorf("forbidden import: %s", strings.Join(chain, " -> "))
		}
	}
}

func TestEngineKnowsNoTransport(t *testing.T) {
	imports := readGraph(t)
	for _, name := range imports.under(t, "internal/engine") {
		for _, imported := range imports[name] {
			if within(imported, "net/http", "google.golang.org/grpc", "proto") || strings.Contains(imported, "zmq") {
				t.Errorf("forbidden import: %s -> %s", name, imported)
			}
		}
	}
}

func TestIndirectImportsAreFound(t *testing.T) {
	imports := graph{"proxy": {"fmt", "internal/modelinfo", "helper"}, "helper": {"internal/model/llama"}}
	want := []string{"proxy", "helper", "internal/model/llama"}
	if got := imports.chainTo("proxy", "internal/model"); !slices.Equal(got, want) {
		t.Errorf("chain = %v, want %v", got, want)
	}
}
