package httpserver

import (
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/cluster/trust"
	"github.com/baton-serving/baton/internal/request"
)

// forwardingHeaders show that a peer on loopback speaks for somebody else.
var forwardingHeaders = []string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip"}

// RequireAdmin guards a route that shows or changes the whole cluster. It wants the cluster key
// or its admin token. Where there is none, it wants a caller on this host who has
// the API key, if that is set. None of several API keys will do, since each is only one tenant's.
func RequireAdmin(policy trust.Policy, apiKeys exchange.Keys, next http.Handler) http.Handler {
	key, token := policy.Key.Secret(), policy.Key.AdminToken()
	hasTenants := len(apiKeys.Tenants()) > 1
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, apiKeyErr := apiKeys.Admit(r)
		switch {
		case key != "" && !exchange.HasBearer(r, key) && !exchange.HasBearer(r, token):
			refuse(w, r, http.StatusUnauthorized, "an admin call needs the cluster key, and it is missing or wrong; the API key will not do")
		case key == "" && hasTenants:
			refuse(w, r, http.StatusForbidden, "with several API keys, an admin call needs a cluster key, and this server has none")
		case key == "" && !isFromThisHost(r):
			refuse(w, r, http.StatusForbidden, "with no cluster key, an admin call must come straight from this host, to localhost or a loopback address")
		case key == "" && apiKeyErr != nil:
			refuse(w, r, http.StatusUnauthorized, "with no cluster key, an admin call needs the API key, and it is missing or wrong")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// isFromThisHost is false for a browser here that shows another site's page,
// even one that --allowed-origins lets use the API.
func isFromThisHost(r *http.Request) bool {
	peer, err := netip.ParseAddrPort(r.RemoteAddr)
	return err == nil && peer.Addr().IsLoopback() && namesLoopback(r.Host) &&
		!slices.ContainsFunc(forwardingHeaders, func(name string) bool { return len(r.Header.Values(name)) > 0 }) &&
		(r.Header.Get("Origin") == "" || isSameOrigin(r))
}

// namesLoopback reports whether a Host means this host whatever DNS says.
func namesLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	ip, err := netip.ParseAddr(name)
	return strings.EqualFold(strings.TrimSuffix(name, "."), "localhost") || (err == nil && (ip.IsLoopback() || ip.IsUnspecified()))
}

// refuse answers with an error in OpenAI's shape, and logs it.
func refuse(w http.ResponseWriter, r *http.Request, status int, message string) {
	slog.Info("request refused", "method", request.Clip(r.Method), "path", request.Clip(r.URL.Path), "status", status, "cause", message)
	exchange.WriteError(w, r, exchange.Errorf(status, "%s", message))
}
