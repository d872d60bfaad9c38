package standin

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// discovery is Google's own description of the Compute Engine API.
type discovery struct {
	Schemas   map[string]*schema
	Resources map[string]struct{ Methods map[string]*method }
}

type method struct {
	HTTPMethod, Path  string
	Parameters        map[string]*schema
	Request, Response *schema
}

type schema struct {
	Ref                                          string `json:"$ref"`
	Type, Format, Pattern, Location, Description string
	Required                                     bool
	Enum                                         []string
	Properties                                   map[string]*schema
	Items, AdditionalProperties                  *schema
}

var loadDiscovery = sync.OnceValues(func() (*discovery, error) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "google.golang.org/api").Output()
	if err != nil {
		return nil, fmt.Errorf("finding the module google.golang.org/api: %w", err)
	}
	text, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "compute", "v1", "compute-api.json"))
	if err != nil {
		return nil, err
	}
	var d discovery
	return &d, json.Unmarshal(text, &d)
})

var patterns sync.Map // text -> *regexp.Regexp

func matchesWhole(pattern, text string) bool {
	compiled, ok := patterns.Load(pattern)
	if !ok {
		compiled, _ = patterns.LoadOrStore(pattern, regexp.MustCompile(`^(?:`+pattern+`)$`))
	}
	return compiled.(*regexp.Regexp).MatchString(text)
}

// checkRequest returns every way in which a request departs from the method's description.
func (d *discovery) checkRequest(m *method, r *http.Request, body []byte) error {
	var errs []error
	for name := range r.URL.Query() {
		if p := m.Parameters[name]; p == nil || p.Location != "query" {
			errs = append(errs, fmt.Errorf("there is no query parameter %q", name))
		}
	}
	for name, p := range m.Parameters {
		value := r.PathValue(name) + r.URL.Query().Get(name)
		if value == "" && p.Required || value != "" && p.Pattern != "" && !matchesWhole(p.Pattern, value) {
			errs = append(errs, fmt.Errorf("parameter %s is %q", name, value))
		}
	}
	if m.Request != nil {
		errs = append(errs, d.checkJSON(m.Request, body, true))
	}
	return errors.Join(errs...)
}

func (d *discovery) checkJSON(s *schema, text []byte, isRequest bool) error {
	var value any
	if err := json.Unmarshal(text, &value); err != nil {
		return err
	}
	return d.check(s.Ref, s, value, isRequest)
}

func (d *discovery) check(at string, s *schema, value any, isRequest bool) error {
	switch {
	case s == nil:
		return fmt.Errorf("there is no field %s", at)
	case isRequest && strings.Contains(strings.ToLower(s.Description), "[output only]"):
		return fmt.Errorf("%s is output only", at)
	case s.Ref != "":
		s = d.Schemas[s.Ref]
	}
	var errs []error
	var fits bool
	switch v := value.(type) {
	case object:
		if fits = s.Type == "object"; fits {
			for name, member := range v {
				of := s.Properties[name]
				if of == nil {
					of = s.AdditionalProperties
				}
				errs = append(errs, d.check(at+"."+name, of, member, isRequest))
			}
		}
	case []any:
		if fits = s.Type == "array"; fits {
			for _, item := range v {
				errs = append(errs, d.check(at+"[]", s.Items, item, isRequest))
			}
		}
	case string:
		_, notNumber := strconv.ParseInt(v, 10, 64)
		fits = s.Type == "string" && (s.Enum == nil || slices.Contains(s.Enum, v)) &&
			(s.Pattern == "" || matchesWhole(s.Pattern, v)) && (s.Format != "int64" || notNumber == nil)
	case float64:
		fits = s.Type == "integer" || s.Type == "number"
	case bool:
		fits = s.Type == "boolean"
	}
	if !fits {
		errs = append(errs, fmt.Errorf("%s cannot be %#v", at, value))
	}
	return errors.Join(errs...)
}
