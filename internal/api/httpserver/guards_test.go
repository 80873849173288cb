package httpserver

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/cluster/trust"
)

var answer = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

// visit is a request as a handler sees it; nothing is dialled. Its zero value is curl on this host.
type visit struct {
	method, host, peer, local string
	headers                   []string
}

func (v visit) to(handler http.Handler) *httptest.ResponseRecorder {
	ctx := context.WithValue(context.Background(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP(cmp.Or(v.local, "127.0.0.1"))})
	r := httptest.NewRequestWithContext(ctx, cmp.Or(v.method, http.MethodPost), "/", nil)
	r.Host, r.RemoteAddr = cmp.Or(v.host, "localhost:8000"), cmp.Or(v.peer, "127.0.0.1:5000")
	for _, header := range v.headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, r)
	return w
}

func TestWhoIsAnAdmin(t *testing.T) {
	key := trust.NewKey()
	bearer := func(token string) []string { return []string{"Authorization: Bearer " + token} }
	for name, test := range map[string]struct {
		visit
		withNoKey, withKey int
	}{
		"this host":         {visit{}, 200, 401},
		"by IPv6":           {visit{host: "[::1]:8000", peer: "[::1]:5000"}, 200, 401},
		"another host":      {visit{peer: "192.0.2.1:5000"}, 403, 401},
		"a rebound name":    {visit{host: "localhost.example.com:8000"}, 403, 401},
		"a reverse proxy":   {visit{headers: []string{"X-Forwarded-For: 192.0.2.1"}}, 403, 401},
		"another site":      {visit{headers: []string{"Origin: https://example.com"}}, 403, 401},
		"the key":           {visit{peer: "192.0.2.1:5000", headers: bearer(key.Secret())}, 403, 200},
		"its token":         {visit{peer: "192.0.2.1:5000", headers: bearer(key.AdminToken())}, 403, 200},
		"another's token":   {visit{headers: bearer(trust.NewKey().AdminToken())}, 200, 401},
		"an empty token":    {visit{headers: bearer("")}, 200, 401},
		"some other scheme": {visit{headers: []string{"Authorization: Basic " + key.Secret()}}, 200, 401},
	} {
		withNoKey, withKey := test.to(RequireAdmin(trust.Policy{Insecure: true}, exchange.Keys{}, answer)), test.to(RequireAdmin(trust.Policy{Key: key}, exchange.Keys{}, answer))
		if withNoKey.Code != test.withNoKey || withKey.Code != test.withKey {
			t.Errorf("%s: %d with no key, and %d with one", name, withNoKey.Code, withKey.Code)
		}
	}
}

func TestWithAnAPIKeyAloneAnAdminNeedsItAndThisHost(t *testing.T) {
	guarded, bearer := RequireAdmin(trust.Policy{}, exchange.NewKeys("key"), answer), []string{"Authorization: Bearer key"}
	for want, v := range map[int]visit{401: {}, 200: {headers: bearer}, 403: {peer: "192.0.2.1:5000", headers: bearer}} {
		if got := v.to(guarded).Code; got != want {
			t.Errorf("%+v got %d, want %d", v, got, want)
		}
	}
}

func TestWhichPagesMayCall(t *testing.T) {
	for _, test := range []struct {
		allowed, origin string
		visit
		status int
		cors   bool
	}{
		{"", "", visit{host: "example.com"}, 200, false},
		{"", "https://example.com", visit{}, 403, false},
		{"", "null", visit{}, 403, false},
		{"", "http://localhost:3000", visit{}, 403, false},
		{"", "http://localhost:8000", visit{}, 200, false},
		{"", "http://example.com:8000", visit{host: "example.com:8000"}, 403, false}, // rebound to loopback
		{"", "http://example.com:8000", visit{host: "example.com:8000", local: "192.0.2.1"}, 200, false},
		{"", "https://example.com", visit{host: "example.com"}, 200, false}, // behind a local TLS proxy
		{"*", "https://example.com", visit{}, 200, true},
		{`["*"]`, "https://example.com", visit{}, 200, true},
		{`["http://a.example", "https://Example.com:443/"]`, "https://example.com", visit{}, 200, true},
		{"http://a.example, https://example.com", "https://example.com", visit{}, 200, true},
		{"https://example.com", "https://example.com.example.org", visit{}, 403, false},
		{"https://example.com", "http://example.com", visit{}, 403, false},
	} {
		allowed, err := parseOrigins([]string{test.allowed})
		test.headers = []string{"Origin: " + test.origin}
		got := test.to(allowed.guard(answer))
		if cors := got.Header().Get("Access-Control-Allow-Origin"); err != nil || got.Code != test.status || (cors != "") != test.cors {
			t.Errorf("%+v: %v, status %d, allowed %q", test, err, got.Code, cors)
		}
	}
}

func TestAReboundPageCannotReadWithoutAnOrigin(t *testing.T) {
	browser := []string{"Accept-Language: en"}
	for name, test := range map[string]struct {
		allowed origins
		visit
		status int
	}{
		"a rebound page":           {nil, visit{host: "example.com:8000", headers: browser}, 403},
		"one that blanks a header": {nil, visit{host: "example.com:8000", headers: []string{"Accept-Language: "}}, 403},
		"an allowed name":          {origins{"http://example.com:8000": true}, visit{host: "example.com:8000", headers: browser}, 200},
		"localhost":                {nil, visit{headers: browser}, 200},
		"another address":          {nil, visit{host: "example.com:8000", local: "192.0.2.1", headers: browser}, 200},
		"behind a local TLS proxy": {nil, visit{host: "example.com", headers: append(browser, "Sec-Fetch-Mode: cors")}, 200},
		"a client that is no page": {nil, visit{host: "example.com:8000"}, 200},
	} {
		test.method = http.MethodGet
		if got := test.to(test.allowed.guard(answer)).Code; got != test.status {
			t.Errorf("%s got %d, want %d", name, got, test.status)
		}
	}
}

func TestAPreflightIsAnsweredWithoutAKey(t *testing.T) {
	preflight := visit{method: http.MethodOptions, headers: []string{
		"Origin: https://example.com", "Access-Control-Request-Method: POST", "Access-Control-Request-Headers: authorization,content-type",
	}}
	got := preflight.to(origins{"https://example.com": true}.guard(RequireAdmin(trust.Policy{Key: trust.NewKey()}, exchange.Keys{}, answer)))
	if header := got.Header(); got.Code != http.StatusNoContent || header.Get("Access-Control-Allow-Methods") != "POST" ||
		header.Get("Access-Control-Allow-Headers") != "authorization,content-type" || header.Get("Vary") != "Origin" {
		t.Errorf("got %d with %v", got.Code, header)
	}
}
