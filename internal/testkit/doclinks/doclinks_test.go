// Package doclinks_test checks that every link to a page of the repository leads somewhere.
package doclinks_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
	"gotest.tools/v3/assert"
)

var (
	// untracked are the folders of .gitignore, and git's own.
	untracked = []string{".git", ".cache", "bin", "dist", "__pycache__", ".mypy_cache", ".ruff_cache"}
	// pagePath matches a page of the manual, unless it is the tail of a URL or of a longer path.
	pagePath = regexp.MustCompile(`(?:^|[^\w/]|\.\./|/blob/main/)(docs/[\w/-]+\.md(?:#[\w-]+)?)`)
	// notInAnchor matches what GitHub drops from a heading to make its anchor.
	notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)
)

// parse returns a Markdown page's link targets and the anchors of its headings.
func parse(source []byte) (links, anchors []string) {
	page := goldmark.New(goldmark.WithExtensions(extension.GFM)).Parser().Parse(text.NewReader(source))
	uses := map[string]int{}
	_ = ast.Walk(page, func(node ast.Node, entering bool) (ast.WalkStatus, error) { // which returns no error
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.Link:
			links = append(links, string(node.Destination))
		case *ast.Image:
			links = append(links, string(node.Destination))
		case *ast.Heading:
			anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(plainText(node, source)), ""), " ", "-")
			uses[anchor]++
			if uses[anchor] > 1 {
				anchor = fmt.Sprint(anchor, "-", uses[anchor]-1)
			}
			anchors = append(anchors, anchor)
		}
		return ast.WalkContinue, nil
	})
	return links, anchors
}

func plainText(node ast.Node, source []byte) (plain string) {
	if leaf, ok := node.(*ast.Text); ok {
		return string(leaf.Value(source))
	}
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		plain += plainText(child, source)
	}
	return plain
}

// resolves reports whether a link in the file from, relative to dir, leads somewhere. Links to other sites are not followed.
func resolves(root fs.FS, from, dir, link string) bool {
	target, err := url.Parse(link)
	if err != nil || target.Scheme != "" {
		return err == nil
	}
	name := from
	if target.Path != "" {
		name = path.Join(dir, target.Path)
	}
	if target.Fragment == "" || path.Ext(name) != ".md" {
		_, err := fs.Stat(root, name)
		return err == nil
	}
	source, err := fs.ReadFile(root, name)
	_, anchors := parse(source)
	return err == nil && slices.Contains(anchors, target.Fragment)
}

// brokenLinks checks the links of Markdown files, and the manual's pages that other text files name.
func brokenLinks(t *testing.T, root fs.FS) (broken []string) {
	t.Helper()
	assert.NilError(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains(untracked, entry.Name()) {
			return fs.SkipDir
		}
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		source, err := fs.ReadFile(root, name)
		var links []string
		dir := "."
		if path.Ext(name) == ".md" {
			links, _ = parse(source)
			dir = path.Dir(name)
		} else if bytes.Contains(source, []byte("docs/")) && !bytes.Contains(source, []byte{0}) {
			for _, match := range pagePath.FindAllSubmatch(source, -1) {
				links = append(links, string(match[1]))
			}
		}
		for _, link := range links {
			if !resolves(root, name, dir, link) {
				broken = append(broken, name+": "+link)
			}
		}
		return err
	}))
	return broken
}

func TestLinksResolve(t *testing.T) {
	for _, link := range brokenLinks(t, os.DirFS("../../..")) {
		t.Errorf("broken link in %s", link)
	}
}

func TestBrokenLinksAndAnchorsAreFound(t *testing.T) {
	const docs = "docs" // kept apart from the names below, which TestLinksResolve would take for real pages
	file := func(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }
	broken := brokenLinks(t, fstest.MapFS{
		docs + "/a.md": file("# vLLM's `--kv_role`\n## Use\n## Use\n```\n# code\n[x](in-code.md)\n```\n" +
			"[1](#vllms---kv_role) [2](#use-1) [3](#code) [4](../main.go) [5](https://example.com/x.md) ![6](gone.png)"),
		"README.md": file("| a |\n|---|\n| [1](" + docs + "/a.md#use) [2](" + docs + "/a.md#gone) [3](gone.md) |"),
		"main.go":   file("// " + docs + "/a.md and " + docs + "/gone.md, but not https://example.com/" + docs + "/other.md"),
	})
	assert.DeepEqual(t, broken, []string{
		"README.md: " + docs + "/a.md#gone", "README.md: gone.md", docs + "/a.md: #code", docs + "/a.md: gone.png", "main.go: " + docs + "/gone.md",
	})
}
