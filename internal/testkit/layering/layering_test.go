// Package layering_test holds the rules on who may import whom.
package layering_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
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

// A rule keeps the packages under some folders from importing those under others.
type rule struct {
	name string
	// from and except say which packages the rule binds.
	from, except []string
	never        []string
	// direct allows an import that goes through another package.
	direct bool
}

func TestImportRules(t *testing.T) {
	imports := readGraph(t)
	// allBut lists Baton's packages outside roots.
	allBut := func(roots ...string) []string {
		return slices.DeleteFunc(slices.Collect(maps.Keys(imports)), func(name string) bool { return within(name, roots...) })
	}
	const gputest = "internal/nvidia/driver/gputest"
	for _, r := range []rule{
		{
			name:  "the proxy, the front end and the cluster code never reach the engine",
			from:  []string{"proxy", "internal/api", "internal/cluster", "internal/vllm"},
			never: []string{"internal/engine", "internal/model", "internal/device"},
		},
		{
			name:  "the engine knows no transport",
			from:  []string{"internal/engine"},
			never: []string{"net/http", "google.golang.org/grpc", "proto", "github.com/pebbe/zmq4", "internal/cluster/zsock", "kvconnector/zmq", "kvconnector/internal/zmqnet"},
			// The metrics that it records import net/http.
			direct: true,
		},
		{
			name:  "text knows nothing of requests or HTTP",
			from:  []string{"internal/text"},
			never: allBut("internal/text", "internal/jsonfile"), direct: true,
		},
		{
			name: "the NVIDIA bindings import nothing above them but the metrics",
			from: []string{"internal/nvidia"}, except: []string{gputest},
			never: allBut("internal/nvidia", "internal/metrics"), direct: true,
		},
		{
			name: "only test support imports the test kit",
			from: allBut("internal/testkit"), except: []string{gputest},
			never: []string{"internal/testkit", gputest}, direct: true,
		},
	} {
		t.Run(r.name, func(t *testing.T) {
			for _, root := range r.from {
				for _, name := range imports.under(t, root) {
					if chain := imports.violation(name, r); chain != nil {
						t.Errorf("forbidden import: %s", strings.Join(chain, " -> "))
					}
				}
			}
		})
	}
}

// violation returns a chain of imports by which a package breaks r, or nil.
func (g graph) violation(name string, r rule) []string {
	if within(name, r.except...) {
		return nil
	}
	if r.direct {
		g = graph{name: g[name]}
	}
	return g.chainTo(name, r.never...)
}

func TestIndirectImportsAreFound(t *testing.T) {
	imports := graph{"proxy": {"fmt", "internal/modelinfo", "helper"}, "helper": {"internal/model/llama"}}
	want := []string{"proxy", "helper", "internal/model/llama"}
	if got := imports.chainTo("proxy", "internal/model"); !slices.Equal(got, want) {
		t.Errorf("chain = %v, want %v", got, want)
	}
}

func TestADirectRuleAllowsOnlyIndirectImports(t *testing.T) {
	imports, r := graph{"engine": {"metrics"}, "metrics": {"net/http"}}, rule{never: []string{"net/http"}, direct: true}
	if got := imports.violation("engine", r); got != nil {
		t.Errorf("an indirect import is reported: %v", got)
	}
	if got, want := imports.violation("metrics", r), []string{"metrics", "net/http"}; !slices.Equal(got, want) {
		t.Errorf("chain = %v, want %v", got, want)
	}
}
