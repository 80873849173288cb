package exchange

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/baton-serving/baton/internal/request"
)

// Tenant stands for one of several API keys. It depends on that key alone, so every
// process agrees on it. It is empty on a server with one key or none.
type Tenant string

type tenantKey struct{}

// TenantOf returns the tenant of a request that [Keys.Admit] has returned.
func TenantOf(ctx context.Context) Tenant {
	tenant, _ := ctx.Value(tenantKey{}).(Tenant)
	return tenant
}

// Scope returns the cache salt for a request of t that gave salt, which may be empty. Only
// the holder of t's key can compute it, and no other tenant's salt gives the same.
func (t Tenant) Scope(salt string) string {
	if t == "" {
		return salt
	}
	return keyedHash(string(t), salt)
}

func keyedHash(key, text string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

// Keys are a server's API keys. The zero value lets everybody in.
type Keys struct {
	// tenants is looked up by digest, so the time taken says nothing of a key.
	tenants map[[sha256.Size]byte]Tenant
}

// NewKeys keeps none of the secrets, which must not be empty. One that is given twice counts once.
func NewKeys(secrets ...string) Keys {
	secrets = slices.Compact(slices.Sorted(slices.Values(secrets)))
	keys := Keys{map[[sha256.Size]byte]Tenant{}}
	for _, secret := range secrets {
		var tenant Tenant
		if len(secrets) > 1 {
			tenant = Tenant(keyedHash(secret, "baton tenant"))
		}
		keys.tenants[sha256.Sum256([]byte(secret))] = tenant
	}
	return keys
}

// Tenants lists all that [TenantOf] can return, which is at least one.
func (k Keys) Tenants() []Tenant {
	if len(k.tenants) == 0 {
		return []Tenant{""}
	}
	return slices.Collect(maps.Values(k.tenants))
}

// Admit returns r with its tenant. If r has none of the keys, it returns r as it is and a 401 error.
// Clients send a key as a bearer token or in x-api-key, and some fill in both, of which one may be a placeholder.
func (k Keys) Admit(r *http.Request) (*http.Request, error) {
	if len(k.tenants) == 0 {
		return r, nil
	}
	for _, given := range [...]string{bearerToken(r), r.Header.Get("X-Api-Key")} {
		tenant, known := k.tenants[sha256.Sum256([]byte(given))]
		if known && tenant != "" {
			r = r.WithContext(context.WithValue(r.Context(), tenantKey{}, tenant))
		}
		if known {
			return r, nil
		}
	}
	return r, Unauthorized(`the API key is missing or wrong; send it as "Authorization: Bearer KEY" or as "x-api-key: KEY"`)
}

// Require answers 401 to the requests that Admit refuses.
func (k Keys) Require(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r, err := k.Admit(r)
		if err != nil {
			x, _ := New(w, r, DefaultTimeouts) // the missing key outranks a bad id
			x.LogFailure(slog.Default(), err)
			x.Fail(err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Unauthorized returns an error that is answered with 401.
func Unauthorized(message request.Loggable) error {
	return Errorf(http.StatusUnauthorized, "%s", message)
}

// HasBearer reports whether r has secret, which is not empty, as its bearer token.
func HasBearer(r *http.Request, secret string) bool {
	// Comparing digests hides the secret's length as well as its bytes.
	got, want := sha256.Sum256([]byte(bearerToken(r))), sha256.Sum256([]byte(secret))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

func bearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}
