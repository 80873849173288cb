package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/baton-serving/baton/internal/cluster/clusterapi"
	"github.com/baton-serving/baton/internal/cluster/trust"
)

const (
	urlVariable = "BATON_URL"
	defaultURL  = "http://127.0.0.1:8000"
	callTimeout = 20 * time.Second
)

// remoteFlags are those of the commands that call a running proxy.
type remoteFlags struct {
	url, apiKey, clusterKeyFile string
	json                        bool
	// admin says that the command needs the cluster key, and the API key only where there is none.
	admin bool
}

func (f *remoteFlags) register(cmd *cobra.Command) *cobra.Command {
	flags := cmd.Flags()
	flags.StringVar(&f.url, "url", "", "the proxy's HTTP address (default $"+urlVariable+", or "+defaultURL+")")
	flags.BoolVar(&f.json, "json", false, "print the proxy's answer as JSON")
	if f.admin {
		flags.StringVar(&f.clusterKeyFile, "cluster-key-file", "", "file with the cluster key (or $"+trust.KeyVariable+"); not needed by the user who runs baton up on this host")
	}
	flags.StringVar(&f.apiKey, "api-key", "", "the proxy's API key (or $"+apiKeyVariable+")")
	return cmd
}

// call asks the proxy, and prints its answer as JSON or by show.
func call[Answer any](cmd *cobra.Command, f *remoteFlags, path string, payload any, show func(io.Writer, Answer)) error {
	proxy, err := f.client()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), callTimeout)
	defer cancel()
	var answer Answer
	if err := proxy.Call(ctx, path, payload, &answer); err != nil {
		return err
	}
	if !f.json {
		show(cmd.OutOrStdout(), answer)
		return nil
	}
	return printJSON(cmd.OutOrStdout(), answer)
}

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func (f *remoteFlags) client() (clusterapi.Client, error) {
	address := strings.TrimSuffix(strings.TrimSuffix(cmp.Or(f.url, os.Getenv(urlVariable), defaultURL), "/"), "/v1")
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	if !f.admin {
		return clusterapi.NewClient(address, apiKeyOr(f.apiKey)), nil
	}
	key, err := trust.LoadKey(f.clusterKeyFile)
	if err != nil || !key.IsZero() {
		return clusterapi.NewClient(address, key.AdminToken()), err
	}
	var token []byte
	if file, err := adminTokenFile(address); err == nil {
		token, _ = os.ReadFile(file) // without a token, the proxy's 401 says what is needed
	}
	return clusterapi.NewClient(address, cmp.Or(string(token), apiKeyOr(f.apiKey))), nil
}

// storeAdminToken stores the token where this user's admin commands find it, since baton up shows its key to nobody.
func storeAdminToken(proxyURL string, key trust.Key) (remove func(), err error) {
	if key.IsZero() {
		return func() {}, nil
	}
	file, err := adminTokenFile(proxyURL)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(file), 0o700)
	}
	if err == nil {
		err = os.WriteFile(file, []byte(key.AdminToken()), 0o600)
	}
	return func() { _ = os.Remove(file) }, err
}

// adminTokenFile is named by address, so that a token is only ever sent to the proxy that it is for.
func adminTokenFile(proxyURL string) (string, error) {
	parsed, err := url.Parse(proxyURL)
	if err != nil {
		return "", err
	}
	address, err := netip.ParseAddrPort(strings.Replace(parsed.Host, "localhost:", "127.0.0.1:", 1))
	if err != nil {
		return "", err
	}
	dir := os.Getenv("XDG_RUNTIME_DIR")
	if dir == "" {
		dir, err = os.UserCacheDir()
	}
	return filepath.Join(dir, "baton", fmt.Sprintf("admin-%s-%d", address.Addr(), address.Port())), err
}
