package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/chandler-storage/chandler/core/internal/standalone"
)

// defaultDataDir is where a standalone server keeps its state unless told
// otherwise: $CHANDLER_DATA_DIR, else the user's XDG data directory.
func defaultDataDir() string {
	if dir := os.Getenv("CHANDLER_DATA_DIR"); dir != "" {
		return dir
	}
	if dir := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "chandler")
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, ".local", "share", "chandler")
	}
	return "/var/lib/chandler" // a system service has no home
}

// clientFlags choose the API and the namespace that a client command works on.
type clientFlags struct {
	app        *app
	kubeconfig string
	namespace  string
}

// clientFlags adds --kubeconfig and -n to cmd.
func (a *app) clientFlags(cmd *cobra.Command) *clientFlags {
	f := &clientFlags{app: a}
	cmd.Flags().StringVar(&f.kubeconfig, "kubeconfig", "",
		"kubeconfig `FILE` (default: $KUBECONFIG, the local server's, then ~/.kube/config)")
	cmd.Flags().StringVarP(&f.namespace, "namespace", "n", "", "`NAMESPACE` of the claims (default: the kubeconfig's)")
	return f
}

// client is a connection to a standalone server or a cluster.
type client struct {
	kubernetes.Interface
	config    *rest.Config
	namespace string // from -n, else the kubeconfig, else "default"
}

// connect makes a client with no rate limit that shows the API's warnings.
func (f *clientFlags) connect() (*client, error) {
	rules, err := f.loadingRules()
	if err != nil {
		return nil, err
	}
	raw, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("read kubeconfig: %w", err)
	}
	// Not the deferred loader: inside a pod it would pick up the cluster unasked.
	direct := clientcmd.NewDefaultClientConfig(*raw, &clientcmd.ConfigOverrides{})
	config, err := direct.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("found no API to talk to; start one with 'chandler serve', or name one with --kubeconfig")
	}
	if err != nil {
		return nil, fmt.Errorf("read kubeconfig: %w", err)
	}
	config.QPS = -1
	config.UserAgent = "chandler/" + version()
	config.WarningHandler = rest.NewWarningWriter(f.app.stderr, rest.WarningWriterOptions{Deduplicate: true})

	c := &client{config: config, namespace: f.namespace}
	if c.namespace == "" {
		if c.namespace, _, err = direct.Namespace(); err != nil {
			return nil, fmt.Errorf("read kubeconfig: %w", err)
		}
	}
	if c.Interface, err = kubernetes.NewForConfig(config); err != nil {
		return nil, fmt.Errorf("read kubeconfig: %w", err)
	}
	return c, nil
}

func (f *clientFlags) loadingRules() (*clientcmd.ClientConfigLoadingRules, error) {
	rules := &clientcmd.ClientConfigLoadingRules{}
	list, local := os.Getenv(clientcmd.RecommendedConfigPathEnvVar), filepath.Join(defaultDataDir(), "kubeconfig")
	switch {
	case f.kubeconfig != "":
		rules.ExplicitPath = f.kubeconfig
	case strings.ContainsRune(list, filepath.ListSeparator):
		rules.Precedence = filepath.SplitList(list)
	case list != "":
		rules.ExplicitPath = list
	case fileExists(local), standalone.Stopped(defaultDataDir()):
		// A stopped server is still the one meant: a delete must not fall through to a cluster.
		rules.ExplicitPath = local
	default:
		if home, err := os.UserHomeDir(); err == nil {
			rules.Precedence = []string{filepath.Join(home, ".kube", "config")}
		}
	}
	if path := rules.ExplicitPath; path != "" && !fileExists(path) && standalone.Stopped(filepath.Dir(path)) {
		return nil, fmt.Errorf("the server for %s is not running; start it with 'chandler serve', or name another API with --kubeconfig", filepath.Dir(path))
	}
	return rules, nil
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
