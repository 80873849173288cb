package drain

import (
	"net/http"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/route"
)

// Guard counts calls that generate as work inside. Once the gate is closed it answers
// them, and /ready, with refusal. Routes for operators go on working.
func (g *Gate) Guard(next http.Handler, refusal func() error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/ready" || route.Generates(r) {
			if !g.Enter() {
				w.Header().Set("Connection", "close") // so that a retry can reach another server
				exchange.WriteError(w, r, refusal())
				return
			}
			defer g.Leave()
		}
		next.ServeHTTP(w, r)
	})
}
