package drain

import (
	"net/http"
	"strings"

	"github.com/baton-serving/baton/internal/api/exchange"
)

// Guard counts API calls as work inside. Once the gate is closed it answers
// them, and /ready, with refusal. Routes for operators go on working.
func (g *Gate) Guard(next http.Handler, refusal func() error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/ready" || (r.Method == http.MethodPost && strings.HasPrefix(r.URL.Path, "/v1/")) {
			if !g.Enter() {
				w.Header().Set("Connection", "close") // so that a retry can reach another server
				exchange.WriteError(w, refusal())
				return
			}
			defer g.Leave()
		}
		next.ServeHTTP(w, r)
	})
}
