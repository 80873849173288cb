package httpserver

import (
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
)

// rootPath is empty, or starts with a slash and ends without one.
type rootPath string

func parseRootPath(given string) (rootPath, error) {
	root := strings.TrimSuffix("/"+strings.TrimPrefix(given, "/"), "/")
	if root != "" && (root == "/" || root != path.Clean(root) || root != (&url.URL{Path: root}).EscapedPath()) {
		return "", fmt.Errorf("--root-path must be a plain path, such as /llm, got %.100q", given)
	}
	return rootPath(root), nil
}

// strip takes the prefix off a request that has it. A gateway may have done so already.
func (root rootPath) strip(next http.Handler) http.Handler {
	if root == "" {
		return next
	}
	folder, stripped := string(root)+"/", http.StripPrefix(string(root), next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasPrefix(r.URL.Path, folder):
			stripped.ServeHTTP(w, r)
		case r.URL.Path == string(root):
			// The status page's calls are relative, so its address must end with a slash.
			http.Redirect(w, r, (&url.URL{Path: folder, RawQuery: r.URL.RawQuery}).String(), http.StatusTemporaryRedirect)
		default:
			next.ServeHTTP(w, r)
		}
	})
}
