package nfs

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chandler-storage/chandler/sdk"
)

func valid() Settings {
	return Settings{Server: "nas.example.com", Export: "/srv/k8s/", Port: defaultPort, ReplyTimeout: time.Second}
}

func TestSettingsAreChecked(t *testing.T) {
	if err := valid().Validate(); err != nil {
		t.Fatal(err)
	}
	for field, spoil := range map[string]func(*Settings){
		"server":        func(s *Settings) { s.Server = "nas:/srv" },
		"export":        func(s *Settings) { s.Export = "/srv/../etc" },
		"mounted_at":    func(s *Settings) { s.MountedAt = "/" },
		"port":          func(s *Settings) { s.Port = 0 },
		"reply_timeout": func(s *Settings) { s.ReplyTimeout = 0 },
		"aliases":       func(s *Settings) { s.Aliases = []string{"/srv"} },
	} {
		s := valid()
		if spoil(&s); s.Validate() == nil || !strings.HasPrefix(s.Validate().Error(), field+":") {
			t.Errorf("%s: got %v", field, s.Validate())
		}
	}
}

func TestSourcesUnderEveryName(t *testing.T) {
	s := valid()
	s.Aliases = []string{"[fd00::5]", "old:/"}
	for source, want := range map[string]string{
		"NAS.example.com.:/srv//k8s/a/": "/srv/k8s/a",
		"fd00:0::5:/srv/k8s/a":          "/srv/k8s/a",
		"old:/a":                        "/srv/k8s/a",
		"old:/link/../a":                "/link/../a",
		"nas.example.com:/srv/k8s-2/a":  "",
		"other:/srv/k8s/a":              "",
	} {
		if got, ok := (tree{names: s.names()}).Path(parseName(source, "")); got != want || ok != (want != "") {
			t.Errorf("%s: got %q, %v; want %q", source, got, ok, want)
		}
	}
}

func TestABareMountPointIsNotUsed(t *testing.T) {
	s := valid()
	s.MountedAt = t.TempDir()
	d, err := newDriver(t.Context(), sdk.Setup[Settings]{Settings: s, Installation: "ours"})
	if err == nil {
		_, err = d.Create(t.Context(), sdk.CreateRequest{Name: "pvc-1", Size: 1})
	}
	if left, _ := os.ReadDir(s.MountedAt); err == nil || !strings.Contains(err.Error(), "nothing is mounted") || len(left) > 0 {
		t.Errorf("got %v, and the directory holds %v", err, left)
	}
}
