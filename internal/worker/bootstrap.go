package worker

import (
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"

	"github.com/baton-serving/baton/internal/api/exchange"
	"github.com/baton-serving/baton/internal/api/httpserver"
	"github.com/baton-serving/baton/internal/request"
	"github.com/baton-serving/baton/kvconnector"
)

const bootstrapRoute = "GET /query"

// answerBootstrapQuery stands in for Mooncake's bootstrap server, which routers
// ask for the engine id of each data-parallel rank. They send it no API key.
func (w *worker) answerBootstrapQuery(rw http.ResponseWriter, r *http.Request) {
	switch {
	case w.served.Load() == nil:
		exchange.WriteError(rw, r, errLoading())
	case w.connector == nil:
		exchange.WriteError(rw, r, request.Errorf(request.KindNotFound, "this worker has no role, so it exports no KV"))
	default:
		rank := map[string]string{"engine_id": kvconnector.EngineID(w.kvHost(r.Context()), w.connector.Port())}
		httpserver.WriteJSON(rw, map[string]any{"0": rank})
	}
}

// BootstrapRelay serves that query, and nothing else, on a second port of the
// worker whose HTTP API is on httpPort.
func BootstrapRelay(httpPort int) http.Handler {
	mux := http.NewServeMux()
	mux.Handle(bootstrapRoute, &httputil.ReverseProxy{
		// The worker then sees the address at which the router reached it.
		Rewrite: func(r *httputil.ProxyRequest) {
			here := r.In.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
			r.SetURL(&url.URL{Scheme: "http", Host: net.JoinHostPort(here.IP.String(), strconv.Itoa(httpPort))})
		},
		Transport:    &http.Transport{DisableKeepAlives: true},
		ErrorHandler: func(rw http.ResponseWriter, r *http.Request, _ error) { exchange.WriteError(rw, r, errLoading()) },
	})
	return mux
}

func errLoading() error { return request.Errorf(request.KindUnavailable, "the model is loading") }
