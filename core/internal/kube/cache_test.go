package kube

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestTheCacheNeverGoesBack(t *testing.T) {
	at := func(uid types.UID, version string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "x", UID: uid, ResourceVersion: version}}
	}
	type cache = Cache[*corev1.ConfigMap]
	for _, c := range []struct {
		name string
		do   func(*cache)
		want string // the version that is cached
	}{
		{"our own write shows at once", func(c *cache) { c.learn(at("a", "9")) }, "9"},
		{"a late event does not undo our write", func(c *cache) { c.learn(at("a", "10")); c.Changed(at("a", "9")) }, "10"},
		{"a late answer does not bring back a deleted object", func(c *cache) { c.Deleted(at("a", "9")); c.learn(at("a", "8")) }, ""},
		{"a late event does not bring back what we deleted", func(c *cache) { c.erase(at("a", "5")); c.Changed(at("a", "6")) }, ""},
		{"a late deletion spares the successor", func(c *cache) { c.learn(at("b", "9")); c.Deleted(at("a", "7")) }, "9"},
		{"erasing spares the successor", func(c *cache) { c.learn(at("b", "9")); c.erase(at("a", "5")) }, "9"},
		{"a listing drops what it lacks", func(c *cache) { c.Listed(nil, "20") }, ""},
		{"a listing wins after the server was restored", func(c *cache) { c.Listed([]*corev1.ConfigMap{at("a", "2")}, "3"); c.learn(at("a", "4")) }, "4"},
	} {
		t.Run(c.name, func(t *testing.T) {
			objects := newCache(func(*corev1.ConfigMap) {})
			objects.Listed([]*corev1.ConfigMap{at("a", "5")}, "5")
			index := objects.NewIndex(func(m *corev1.ConfigMap) []string { return []string{m.ResourceVersion} })
			announced := ""
			objects.OnChange(func(_, after *corev1.ConfigMap) {
				if announced = ""; after != nil {
					announced = after.ResourceVersion
				}
			})
			c.do(objects)
			cached := ""
			if obj := objects.Cached("x"); obj != nil {
				cached = obj.ResourceVersion
			}
			if cached != c.want || announced != c.want || len(index.Get("5")) > 0 || len(index.Get(c.want)) != objects.Len() {
				t.Errorf("cached %q and announced %q, want %q; index: %v", cached, announced, c.want, index.first)
			}
		})
	}
}
