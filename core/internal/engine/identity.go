package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/chandler-storage/chandler/core/internal/config"
	"github.com/chandler-storage/chandler/core/internal/record"
)

const installationField = "installation"

// Identify works out which chandler this is, naming the installation on first use.
//
// A cluster is known by the UID of its kube-system namespace, and a standalone
// store by that of the installation's ConfigMap. An export carries neither over.
func Identify(ctx context.Context, api kubernetes.Interface, cfg *config.Config, namespace string, standalone bool) (record.Identity, error) {
	configMaps, name := api.CoreV1().ConfigMaps(namespace), cfg.Provisioner+"-installation"
	stored, err := configMaps.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		generated := "chandler-" + strings.ToLower(rand.Text()[:12])
		stored, err = configMaps.Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Data:       map[string]string{installationField: cmp.Or(cfg.Installation, generated)},
		}, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			stored, err = configMaps.Get(ctx, name, metav1.GetOptions{})
		}
	}
	if apierrors.IsNotFound(err) {
		return record.Identity{}, fmt.Errorf("namespace %q, which is to hold chandler's own objects, does not exist; create it, or name another with --namespace", namespace)
	}
	if err != nil {
		return record.Identity{}, fmt.Errorf("reading ConfigMap %s/%s: %w", namespace, name, err)
	}

	id := record.Identity{
		Provisioner:  cfg.Provisioner,
		Installation: cmp.Or(cfg.Installation, stored.Data[installationField]),
		Cluster:      string(stored.UID),
		Namespace:    namespace,
	}
	if id.Installation == "" {
		return id, fmt.Errorf("ConfigMap %s/%s has lost its %q; set that in the configuration, to the name on your volumes", namespace, name, installationField)
	}
	if !standalone {
		system, err := api.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
		if err != nil {
			return id, fmt.Errorf("reading the cluster's identity: %w", err)
		}
		id.Cluster = string(system.UID)
	}
	return id, nil
}
