package reference

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/chandler-storage/chandler/internal/client"
	"github.com/chandler-storage/chandler/internal/schema"
	"github.com/chandler-storage/chandler/sdk"
)

func TestMarkdown(t *testing.T) {
	got := Markdown(client.Description{
		Name: "acme", Version: "1", Summary: "Disks.", AccessModes: []sdk.AccessMode{sdk.ReadWriteOnce}, Env: []string{"ACME_*"},
		Settings: schema.Fields{
			{Name: "url", Type: schema.String, Required: true, Doc: "a|b as <host>\nor `<ip>`."},
			{Name: "tier", Type: schema.String, Default: "ssd", Enum: []string{"ssd", "hdd"}, Aliases: []string{"type"}},
			{Name: "tag_*", Type: schema.Map},
		},
	})
	want := strings.ReplaceAll(`# acme

Disks.

- Access modes: 'ReadWriteOnce'
- Raw block volumes: no
- Variables passed on from chandler's environment: 'ACME_*'

## Settings

These go in 'backend "acme" "NAME" { ... }'.

| Name | Type | Default | Description |
|---|---|---|---|
| 'url' | string | required | a\|b as \<host> or '<ip>'. |
| 'tier' | string | 'ssd' | Values: 'ssd', 'hdd'. Also written 'type'. |
| 'tag_*' | string |  | Any number of names with this prefix. |

## Class parameters

None.
`, "'", "`")
	if diff := cmp.Diff(strings.Replace(want, "`s env", "'s env", 1), got); diff != "" {
		t.Error(diff)
	}
}
