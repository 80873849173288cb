package statuspage

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

// browser_test.py tests what the page does.
func TestPolicyAllowsJustWhatThePageHolds(t *testing.T) {
	reply := httptest.NewRecorder()
	Handler().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/", nil))
	page, policy := reply.Body.String(), reply.Header().Get("Content-Security-Policy")

	for _, tag := range []string{"style", "script"} {
		blocks := regexp.MustCompile(`(?s)<`+tag+`[^>]*>(.*?)</`+tag).FindAllStringSubmatch(page, -1)
		if len(blocks) != 1 || !strings.Contains(policy, tag+"-src "+hash(blocks[0][1])+";") {
			t.Errorf("the page has %d of <%s>, and the policy %q", len(blocks), tag, policy)
		}
	}
	if outside := regexp.MustCompile(`https?://\S+`).FindString(page); outside != "" {
		t.Errorf("the page names %s", outside)
	}
}
