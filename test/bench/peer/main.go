// Command peer is a minimal provisioner on sig-storage-lib-external-provisioner:
// one directory per claim. It is what chandler is measured against.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller"
)

type directories struct {
	root  string
	delay time.Duration
}

func (d directories) Provision(_ context.Context, opts controller.ProvisionOptions) (*corev1.PersistentVolume, controller.ProvisioningState, error) {
	path := filepath.Join(d.root, opts.PVName)
	if err := os.MkdirAll(path, 0o777); err != nil {
		return nil, controller.ProvisioningFinished, err
	}
	time.Sleep(d.delay)
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: opts.PVName},
		Spec: corev1.PersistentVolumeSpec{
			AccessModes:                   opts.PVC.Spec.AccessModes,
			Capacity:                      opts.PVC.Spec.Resources.Requests,
			PersistentVolumeReclaimPolicy: *opts.StorageClass.ReclaimPolicy,
			PersistentVolumeSource:        corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}},
		},
	}, controller.ProvisioningFinished, nil
}

func (directories) Delete(_ context.Context, volume *corev1.PersistentVolume) error {
	return os.RemoveAll(volume.Spec.HostPath.Path)
}

func main() {
	var storage directories
	flag.StringVar(&storage.root, "root", "", "directory that holds the volumes")
	flag.DurationVar(&storage.delay, "delay", 0, "how long the storage takes to answer once it has acted")
	kubeconfig := flag.String("kubeconfig", "", "the cluster")
	tuned := flag.Bool("tuned", false, "lift the rate limits, and work on 32 claims at once")
	flag.Parse()

	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	if err != nil {
		log.Fatal(err)
	}
	options := []func(*controller.ProvisionController) error{controller.LeaderElection(false)}
	if *tuned {
		config.QPS = -1
		options = append(options, controller.Threadiness(32),
			controller.RateLimiter(workqueue.NewTypedItemExponentialFailureRateLimiter[string](5*time.Millisecond, time.Minute)))
	}
	ctx := context.Background()
	controller.NewProvisionController(ctx, kubernetes.NewForConfigOrDie(config), "peer.test", storage, options...).Run(ctx)
}
