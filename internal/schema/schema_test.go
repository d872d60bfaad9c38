package schema

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

var example = Fields{
	{Name: "url", Type: String, Required: true},
	{Name: "tier", Type: String, Enum: []string{"SSD", "HDD"}, Aliases: []string{"type"}},
	{Name: "mode", Type: String}, {Name: "iops", Type: Integer}, {Name: "ratio", Type: Number},
	{Name: "thin", Type: Bool}, {Name: "size", Type: Size}, {Name: "wait", Type: Duration, Default: "1m"},
	{Name: "password", Type: Secret}, {Name: "zones", Type: List}, {Name: "labels", Type: Map},
	{Name: "tag_*", Type: Map}, {Name: "tag_limit", Type: Integer},
}

var normalizeCases = []struct{ in, want string }{
	{`"TYPE": "ssd"`, `"tier":"SSD"`},
	{`"mode": 4.10`, `"mode":"4.10"`},
	{`"mode": ""`, `"mode":""`},
	{`"iops": " 3"`, `"iops":3`},
	{`"iops": 9007199254740993`, `"iops":9007199254740993`},
	{`"thin": "True"`, `"thin":true`},
	{`"size": "10Gi"`, `"size":10737418240`},
	{`"wait": null, "iops": ""`, `{"url":"u","wait":"60s"}`},
	{`"zones": "a, b,"`, `"zones":["a","b"]`},
	{`"zones": ["a,b", 1]`, `"zones":["a,b","1"]`},
	{`"labels": "k=v=w, j="`, `"labels":{"j":"","k":"v=w"}`},
	{`"labels": {"K": true}`, `"labels":{"K":"true"}`},
	{`"Tag_A": 1, "tag_limit": "2"`, `"Tag_A":"1","tag_limit":2`},

	{`"ipos": 1`, `ipos: unknown field; did you mean "iops"?`},
	{`"colour": 1`, `colour: unknown field; choose from: url, tier`},
	{`"tier": "ssd", "type": "ssd"`, `type: means the same as "tier"`},
	{`"tier": "sdd"`, `did you mean "SSD"?`},
	{`"iops": 1.5`, `"1.5" is not a whole number`},
	{`"iops": "9223372036854775808"`, `out of range`},
	{`"ratio": "NaN"`, `is not a number`},
	{`"thin": "maybe"`, `neither true nor false`},
	{`"wait": 30`, `write one with a unit`},
	{`"password": ["hunter2"]`, `password: takes a single secret, not a list or a map`},
	{`"zones": [[]]`, `takes a list of strings`},
	{`"labels": "k"`, `takes a map of strings`},
	{`"labels": "k=1,k=2"`, `key "k" twice`},
	{`"url": ""`, `url: is required`},
	{`"password": hunter2`, `expected a JSON object`},
}

func TestNormalize(t *testing.T) {
	if err := example.Check(); err != nil {
		t.Fatal(err)
	}
	for _, c := range normalizeCases {
		normal, problems := example.Normalize([]byte(`{"url": "u", ` + c.in + `}`))
		got := string(normal)
		if err := problems.Err(); err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) || len(problems) > 1 {
			t.Errorf("%s: got %s, want %s", c.in, got, c.want)
		}
	}
}

func FuzzNormalizeTwiceIsOnce(f *testing.F) {
	for _, c := range normalizeCases {
		f.Add(`{"url": "u", ` + c.in + `}`)
	}
	f.Fuzz(func(t *testing.T, object string) {
		if once, problems := example.Normalize([]byte(object)); len(problems) == 0 {
			if twice, problems := example.Normalize(once); string(twice) != string(once) || len(problems) > 0 {
				t.Errorf("%s became %s, %v", once, twice, problems)
			}
		}
	})
}

func TestMistakesInAStruct(t *testing.T) {
	text, number := reflect.TypeFor[string](), reflect.TypeFor[int]()
	for want, member := range map[string]reflect.StructField{
		"with a tag":            {Type: text},
		`the option "requird"`:  {Type: text, Tag: `chandler:"b,requird"`},
		"type []int":            {Type: reflect.TypeFor[[]int](), Tag: `chandler:"b"`},
		`are called "A"`:        {Type: text, Tag: `chandler:"b" aliases:"A"`},
		`empty or "core"`:       {Type: text, Tag: `chandler:"core"`},
		"for an optional map":   {Type: text, Tag: `chandler:"b*"`},
		"can have an enum":      {Type: number, Tag: `chandler:"b" enum:"1"`},
		"cannot have a default": {Type: text, Tag: `chandler:"b,required" default:"x"`},
		"default: ":             {Type: number, Tag: `chandler:"b" default:"x"`},
	} {
		member.Name = "B"
		_, err := NewStruct(reflect.StructOf([]reflect.StructField{{Name: "A", Type: text, Tag: `chandler:"a"`}, member}), nil)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
