package kube

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
)

// longestEvent keeps a plugin's error from making its event too large to store.
const longestEvent = 1000

// Recorder is the [Events] of a real API. Repeats are folded into one event.
type Recorder struct {
	broadcaster record.EventBroadcaster
	recorder    record.EventRecorder
}

// NewRecorder returns a recorder that signs with the provisioner's name.
func NewRecorder(api kubernetes.Interface, provisioner string) *Recorder {
	// By default an object has one allowance, and a run of failures would use up that of the success after it.
	broadcaster := record.NewBroadcaster(record.WithCorrelatorOptions(record.CorrelatorOptions{
		SpamKeyFunc: func(e *corev1.Event) string { return string(e.InvolvedObject.UID) + e.Reason },
	}))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: api.CoreV1().Events("")})
	return &Recorder{broadcaster, broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: provisioner})}
}

// Event implements [Events].
func (r *Recorder) Event(about runtime.Object, eventType, reason, message string) {
	r.recorder.Event(about, eventType, reason, fmt.Sprintf("%.*s", longestEvent, message))
}

// Close drops the events that have not been sent.
func (r *Recorder) Close() { r.broadcaster.Shutdown() }
