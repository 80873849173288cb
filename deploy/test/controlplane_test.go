//go:build deploy

package test

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/keyutil"
)

const (
	apiPort   = "6443"
	apiURL    = "https://" + nodeIP + ":" + apiPort
	etcdURL   = "http://127.0.0.1:2379"
	namespace = "/api/v1/namespaces/baton"
)

// controlPlane is etcd, an API server with RBAC, and the controllers that make pods.
type controlPlane struct {
	t                                    *testing.T
	certDir, kubeconfig, tokens, signing string
	adminToken                           string
	client                               *http.Client
	killServer, killControllers          func()
}

func startControlPlane(t *testing.T) *controlPlane {
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	check(t, err)
	c := &controlPlane{t: t, certDir: t.TempDir(), adminToken: rand.Text(), signing: writeFile(t, "signing.key", string(key))}
	c.tokens = writeFile(t, "tokens.csv", c.adminToken+",admin,admin,system:masters\n")
	c.kubeconfig = writeFile(t, "kubeconfig", fmt.Sprintf(`
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin, namespace: baton}}]
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: admin, user: {token: %q}}]`, apiURL, c.caFile(), c.adminToken))
	t.Setenv("KUBECONFIG", c.kubeconfig)
	t.Setenv("KUBECACHEDIR", t.TempDir())

	startDaemon(t, "etcd", "--data-dir", t.TempDir(), "--listen-client-urls", etcdURL, "--advertise-client-urls", etcdURL)
	c.start()
	return c
}

// caFile is written by the API server when it first starts.
func (c *controlPlane) caFile() string { return filepath.Join(c.certDir, "apiserver.crt") }

func (c *controlPlane) start() {
	c.killServer = startDaemon(c.t, "kube-apiserver", "--etcd-servers", etcdURL, "--cert-dir", c.certDir,
		"--bind-address", nodeIP, "--advertise-address", nodeIP, "--secure-port", apiPort, "--service-cluster-ip-range", "10.96.0.0/24",
		"--authorization-mode", "RBAC", "--token-auth-file", c.tokens, "--allow-privileged",
		"--service-account-issuer", apiURL, "--service-account-key-file", c.signing, "--service-account-signing-key-file", c.signing)
	// The first start may be found halfway through writing its certificate, so each try reads it afresh.
	first := c.client == nil
	eventually(c.t, func() (err error) {
		if first {
			c.client, err = rest.HTTPClientFor(&rest.Config{
				BearerToken: c.adminToken, Timeout: waitLimit, TLSClientConfig: rest.TLSClientConfig{CAFile: c.caFile()},
			})
			if err != nil {
				return err
			}
		}
		return c.call(http.MethodGet, "/readyz", nil, nil)
	})
	c.killControllers = startDaemon(c.t, "kube-controller-manager", "--kubeconfig", c.kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--controllers", "deployment,replicaset,job,ttl-after-finished,garbagecollector,serviceaccount,endpointslice")
}

func (c *controlPlane) kill() {
	c.killServer()
	c.killControllers()
}

// call sends body as JSON, which is a merge patch if the method is PATCH. Either of body and reply may be nil.
func (c *controlPlane) call(method, path string, body, reply any) error {
	var sent bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&sent).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequest(method, apiURL+path, &sent)
	if err != nil {
		return err
	}
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	return fetch(c.client, request, reply)
}

// fetch decodes a successful reply's JSON into reply, unless that is nil.
func fetch(client *http.Client, request *http.Request, reply any) error {
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode == http.StatusNotFound && request.Method == http.MethodDelete {
		return nil // a controller was quicker
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s: %s", request.Method, request.URL, response.Status, text)
	}
	if err != nil || reply == nil {
		return err
	}
	return json.Unmarshal(text, reply)
}

func get(url string, reply any) error {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	return fetch(direct, request, reply)
}

// object is a JSON object.
type object = map[string]any
