package sdk

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"testing"
	"time"
)

type embeddedFields struct {
	Wait time.Duration `chandler:"wait" default:"1.5s"`
}

type everyField struct {
	embeddedFields
	Low     uint8             `chandler:"low"`
	High    *int              `chandler:"high"`
	Unset   *bool             `chandler:"unset"`
	Ratio   float32           `chandler:"ratio"`
	Size    Size              `chandler:"size"`
	Key     Secret            `chandler:"key"`
	Address netip.Addr        `chandler:"address"`
	Mode    AccessMode        `chandler:"mode" enum:"ReadWriteOnce"`
	Zones   []string          `chandler:"zones"`
	Labels  Topology          `chandler:"labels"`
	Tags    map[string]string `chandler:"tag_*"`
	Ignored chan int          `chandler:"-"`
}

func (f *everyField) Validate() error {
	if f.High != nil && *f.High < int(f.Low) {
		return errors.Join(FieldErrorf("high", "is below low"), fmt.Errorf("wrapped: %w", FieldErrorf("low", "is above high")), errors.New("in general"))
	}
	return nil
}

func TestParametersDecode(t *testing.T) {
	var got everyField
	err := Parameters(`{"LOW": "1", "high": 2, "ratio": "0.5", "size": "1Gi", "key": 1234, "address": "::1",
		"mode": "readwriteonce", "zones": "a, b", "labels": "k=v", "Tag_One": 1}`).Decode(&got)
	want := everyField{
		embeddedFields: embeddedFields{Wait: 1500 * time.Millisecond}, Low: 1, High: new(2), Ratio: 0.5, Size: GiB,
		Key: NewSecret("1234"), Address: netip.IPv6Loopback(), Mode: ReadWriteOnce, Zones: []string{"a", "b"},
		Labels: Topology{"k": "v"}, Tags: map[string]string{"Tag_One": "1"},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}

	for object, want := range map[string]string{
		`{"low": 256}`:          "low: 256 is out of range",
		`{"low": -1}`:           "low: -1 is negative; give zero or more",
		`{"ratio": 1e60}`:       "ratio: 1e+60 is out of range",
		`{"address": "x"}`:      `address: ParseAddr("x"): unable to parse IP`,
		`{"low": 2, "high": 1}`: "high: is below low; low: is above high; in general",
	} {
		if err := Parameters(object).Decode(new(everyField)); KindOf(err) != Invalid || err.Error() != "class parameters: "+want {
			t.Errorf("%s: got %v, want %s", object, err, want)
		}
	}
	if err := (Parameters{}).Decode(everyField{}); KindOf(err) != Invalid {
		t.Errorf("decoding into a value: %v", err)
	}
}

func TestParametersAndSizesAreReadableAsJSON(t *testing.T) {
	type record struct {
		Some, None Parameters
		Size       Size
	}
	const text = `{"Some":{"a":1},"None":null,"Size":"10Gi"}`
	want := record{Some: Parameters(`{"a":1}`), Size: 10 * GiB}
	if got, err := json.Marshal(want); string(got) != text {
		t.Errorf("got %s, %v", got, err)
	}
	var got record
	if err := json.Unmarshal([]byte(text), &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}
