package backend

import (
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/chandler-storage/chandler/core/internal/config"
)

// inherited is what every plugin gets of the core's environment.
var inherited = []string{
	"PATH", "HOME", "TMPDIR", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR",
	"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
}

// environment returns the plugin's variables, sorted. Asked are the globs from its description.
func environment(cfg config.Backend, asked []string) []string {
	globs := slices.Concat(inherited, asked)
	values := map[string]string{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		if slices.ContainsFunc(globs, func(glob string) bool {
			matches, _ := path.Match(glob, name)
			return matches
		}) {
			values[name] = value
		}
	}
	maps.Copy(values, cfg.Env)
	var env []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		env = append(env, name+"="+values[name])
	}
	return env
}

var secretVariable = regexp.MustCompile(`(?i)(secret|password|token|_key)$`)

// secretValues returns the values of variables that are secret by their name.
func secretValues(env []string) []string {
	var secrets []string
	for _, pair := range env {
		if name, value, _ := strings.Cut(pair, "="); secretVariable.MatchString(name) {
			secrets = append(secrets, value)
		}
	}
	return secrets
}
