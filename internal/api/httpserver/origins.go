package httpserver

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
)

const anyOrigin = "*"

// origins are the other sites whose pages may call the server.
type origins map[string]bool

func parseOrigins(values []string) (origins, error) {
	allowed := origins{}
	for _, value := range values {
		list := strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })
		if strings.HasPrefix(strings.TrimSpace(value), "[") && json.Unmarshal([]byte(value), &list) != nil {
			return nil, fmt.Errorf(`--allowed-origins: %s is not a JSON list of strings, such as ["https://example.com"]`, value)
		}
		for _, text := range list {
			origin, ok := canonicalOrigin(text)
			if !ok {
				return nil, fmt.Errorf("--allowed-origins: %q is neither * nor an origin, such as https://example.com:8443", text)
			}
			allowed[origin] = true
		}
	}
	return allowed, nil
}

// canonicalOrigin spells an origin as browsers send it.
func canonicalOrigin(text string) (origin string, ok bool) {
	if text == anyOrigin || text == "null" {
		return text, true
	}
	parsed, err := url.Parse(strings.ToLower(text))
	if err != nil || parsed.Scheme == "" || parsed.Host == "" || strings.Contains(parsed.Host, "*") {
		return "", false
	}
	origin = parsed.Scheme + "://" + parsed.Host
	usualPort := map[string]string{"http": ":80", "https": ":443"}[parsed.Scheme]
	return strings.TrimSuffix(origin, usualPort), strings.EqualFold(origin, strings.TrimSuffix(text, "/"))
}

// guard refuses the requests of foreign pages, and gives CORS headers to allowed ones.
func (allowed origins) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		origin, header := pageOrigin(r), w.Header()
		if len(allowed) > 0 {
			header.Add("Vary", "Origin")
		}
		switch {
		case origin != "" && (allowed[anyOrigin] || allowed[origin]):
			header.Set("Access-Control-Allow-Origin", origin)
			header.Set("Access-Control-Expose-Headers", "*")
			if method := r.Header.Get("Access-Control-Request-Method"); r.Method == http.MethodOptions && method != "" {
				header.Set("Access-Control-Allow-Methods", method)
				header["Access-Control-Allow-Headers"] = r.Header.Values("Access-Control-Request-Headers")
				header.Set("Access-Control-Max-Age", "600")
				w.WriteHeader(http.StatusNoContent)
				return
			}
		case origin != "" && !isSameOrigin(r):
			refuse(w, r, http.StatusForbidden, fmt.Sprintf("pages from the origin %.200q may not call this server; --allowed-origins lists those that may", origin))
			return
		}
		next.ServeHTTP(w, r)
	})
}

// pageOrigin returns the origin of the page that made r, or "" if no page did.
//
// A browser leaves Origin out of a page's GET requests to its own site, which with DNS
// rebinding can be this server. It marks those of a plain-HTTP page in a way that the
// page cannot undo: they always have Accept-Language, and never Sec-Fetch-Mode.
func pageOrigin(r *http.Request) string {
	origin := r.Header.Get("Origin")
	if origin == "" && r.Method == http.MethodGet && r.TLS == nil && r.Header["Accept-Language"] != nil && r.Header["Sec-Fetch-Mode"] == nil {
		return "http://" + r.Host
	}
	return origin
}

// isSameOrigin reports whether the calling page came from this server. Any site
// can point its own name at loopback, so there a name proves that only by HTTPS.
func isSameOrigin(r *http.Request) bool {
	scheme, host, _ := strings.Cut(pageOrigin(r), "://")
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	mayBeRebound := scheme != "https" && (local == nil || local.IP.IsLoopback()) && !namesLoopback(r.Host)
	return host != "" && strings.EqualFold(host, r.Host) && !mayBeRebound
}
