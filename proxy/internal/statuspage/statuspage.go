// Package statuspage owns the page at a proxy's root. The page holds no data and
// needs no key: its script reads the routes of internal/cluster/clusterapi, which do.
package statuspage

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
)

//go:embed page
var files embed.FS

// scripts run as one module, in this order.
var scripts = []string{"dom.js", "api.js", "cluster.js", "timeline.js", "requests.js", "prompt.js", "main.js"}

// Handler serves the page as one document, so it works under any path prefix.
// Its policy lets only its own style and script run, and refuses any attempt of
// the script to turn a string into markup.
func Handler() http.Handler {
	style, script := read("style.css"), read(scripts...)
	page := strings.NewReplacer("/* style */", style, "/* script */", script).Replace(read("index.html"))
	policy := fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; connect-src 'self'; img-src data:; "+
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'", hash(style), hash(script))
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		header := w.Header()
		header.Set("Content-Type", "text/html; charset=utf-8")
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-cache")
		_, _ = io.WriteString(w, page) // fails only if the client has left
	})
}

// read joins embedded files. A browser hashes text with its line endings made
// LF, and a checkout may have made them CRLF.
func read(names ...string) string {
	var joined strings.Builder
	for _, name := range names {
		data, err := files.ReadFile("page/" + name)
		if err != nil {
			panic(err)
		}
		joined.Write(data)
	}
	return strings.ReplaceAll(joined.String(), "\r\n", "\n")
}

func hash(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
