package exchange

import (
	"crypto/sha256"
	"crypto/subtle"
	"log/slog"
	"net/http"
	"strings"

	"github.com/baton-serving/baton/internal/request"
)

// RequireKey answers 401 to requests that lack key as their bearer token. With
// an empty key it returns next.
func RequireKey(key string, next http.Handler) http.Handler {
	if key == "" {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := CheckKey(key, r); err != nil {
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

// CheckKey returns a 401 error unless r has key as its bearer token, or key is empty.
func CheckKey(key string, r *http.Request) error {
	if key != "" && !HasBearer(r, key) {
		return Unauthorized(`the API key is missing or wrong; send it as "Authorization: Bearer KEY"`)
	}
	return nil
}

// HasBearer reports whether r has secret as its bearer token.
func HasBearer(r *http.Request, secret string) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Comparing digests hides the secret's length as well as its bytes.
	got, want := sha256.Sum256([]byte(strings.TrimSpace(token))), sha256.Sum256([]byte(secret))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1 && strings.EqualFold(scheme, "Bearer")
}
