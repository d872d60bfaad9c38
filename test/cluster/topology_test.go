//go:build e2e

package cluster

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/chandler-storage/chandler/test/harness"
	"github.com/chandler-storage/chandler/test/lab"
)

const lateConfig = `
backend "zonal" "array" {
  root = "$ROOT"
}
class "$NAME" {
  binding = "wait_for_consumer"
  use "array" {}
}
`

func TestOnTwoNodes(t *testing.T) {
	t.Parallel()
	c := lab.Start(t, lab.Options{Nodes: 2, ManagerFlags: []string{lab.Unthrottled}})
	c.Kubectl(t, "label", "node/node1", corev1.LabelTopologyZone+"=a")
	c.Kubectl(t, "label", "node/node2", corev1.LabelTopologyZone+"=b")

	t.Run("plain hostpath is refused", func(t *testing.T) {
		s := newSite(t, c, "plain")
		s.serve(hostpathConfig)
		s.AwaitEvent(s.Create(harness.NewClaim("data", s.name, "1Mi")), "the cluster has 2 nodes; set per_node = true")
		if made := harness.Directories(t, s.root); len(made) > 0 {
			t.Errorf("it made %v all the same", made)
		}
	})

	t.Run("a claim waits for its pod, and goes back to the scheduler from a full zone", func(t *testing.T) {
		s := newSite(t, c, "late")
		s.serve(pinZonal(t) + lateConfig)
		s.sign(".full-b")
		claim := s.Create(harness.NewClaim("data", s.name, "1Mi"))
		s.AwaitEvent(claim, "waiting for first consumer")
		if made := harness.Directories(t, s.root); len(made) > 0 {
			t.Errorf("it made %v before there was a pod", made)
		}

		c.Kubectl(t, "cordon", "node1")
		startPod(t, c, "user", "data", "true", "-n", s.name)
		s.AwaitEvent(claim, "zone b is full")
		c.Kubectl(t, "cordon", "node2")
		c.Kubectl(t, "uncordon", "node1")
		defer c.Kubectl(t, "uncordon", "node2")
		wantZone(t, s.Bound("data"), "a")
		c.Kubectl(t, "-n", s.name, "wait", "pod/user", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=3m")
		s.awaitExactly(1)
	})

	t.Run("a class's topologies and mount options reach the volume", func(t *testing.T) {
		s := newSite(t, c, "zoned")
		s.serve(pinZonal(t) + zonalConfig)
		c.Apply(t, s.expand(`
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: only-b}
provisioner: $PROVISIONER
parameters: {backend: array}
allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [b]}]}]
mountOptions: [noatime]
`))
		s.Create(harness.NewClaim("data", "only-b", "1Mi"))
		volume := s.Bound("data")
		wantZone(t, volume, "b")
		if !slices.Equal(volume.Spec.MountOptions, []string{"noatime"}) {
			t.Errorf("the volume has the mount options %q", volume.Spec.MountOptions)
		}
	})
}

func wantZone(t *testing.T, volume *pv, zone string) {
	t.Helper()
	want := &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}},
	}}}}
	if diff := cmp.Diff(want, volume.Spec.NodeAffinity); diff != "" {
		t.Errorf("node affinity (-want +got):\n%s", diff)
	}
}
