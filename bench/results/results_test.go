package main

import (
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestThePageIsFresh(t *testing.T) {
	var fresh strings.Builder
	if err := render(&fresh); err != nil {
		t.Fatal(err)
	}
	committed, err := os.ReadFile("../../docs/reference/results.md")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(committed), fresh.String()); diff != "" {
		t.Errorf("docs/reference/results.md is stale: run make generate-results\n%s", diff)
	}
}

func TestEverySummaryIsOnThePageOnce(t *testing.T) {
	var page strings.Builder
	if err := render(&page); err != nil {
		t.Fatal(err)
	}
	names, err := fs.Glob(files, "*.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range names {
		s, err := read(strings.TrimSuffix(name, ".yaml"))
		if count := strings.Count(page.String(), s.Markdown()); err != nil || count != 1 {
			t.Errorf("the page has %s %d times; the error is %v", name, count, err)
		}
	}
}
