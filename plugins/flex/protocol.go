package flex

import (
	"encoding/json"
	"maps"
	"strings"

	"github.com/chandler-storage/chandler/sdk"
)

// The options that the plugin sets. The first three are FlexVolume's own.
const (
	kubernetesPrefix = "kubernetes.io/"
	chandlerPrefix   = "chandler.storage/"

	optionName         = kubernetesPrefix + "pvOrVolumeName"
	optionFSType       = kubernetesPrefix + "fsType"
	optionReadWrite    = kubernetesPrefix + "readwrite"
	optionInstallation = chandlerPrefix + "installation"
	optionID           = chandlerPrefix + "id"
	optionSize         = chandlerPrefix + "size"
	optionAccessModes  = chandlerPrefix + "accessModes"
	optionVolumeMode   = chandlerPrefix + "volumeMode"
	optionNamespace    = chandlerPrefix + "namespace"
	optionClaim        = chandlerPrefix + "claim"
	optionNode         = chandlerPrefix + "node"
	optionProviderID   = chandlerPrefix + "providerID"
	optionZone         = chandlerPrefix + "zone"
)

// options is the JSON argument of a call. FlexVolume has it flat, and all text.
type options map[string]string

// with returns the options with more laid over them.
func (o options) with(more ...map[string]string) options {
	all := options{}
	for _, layer := range append([]map[string]string{o}, more...) {
		maps.Copy(all, layer)
	}
	return all
}

func (o options) String() string {
	text, _ := json.Marshal(map[string]string(o)) // a map of strings always has a JSON form
	return string(text)
}

// reply is what the executable prints.
type reply struct {
	Status  string `json:"status"`
	Message string `json:"message"`
	// Kind classifies a failure.
	Kind string `json:"kind"`

	Capabilities struct {
		Attach *bool `json:"attach"`
	} `json:"capabilities"`
	Location string  `json:"location"`
	Volume   created `json:"volume"`
	Device   string  `json:"device"`
	Attached *bool   `json:"attached"`
}

// created is the answer to create. Without a directory, the volume is a block device.
type created struct {
	ID       string      `json:"id"`
	Size     json.Number `json:"size"`
	HostPath string      `json:"hostPath"`
	NFS      *struct {
		Server string `json:"server"`
		Path   string `json:"path"`
	} `json:"nfs"`
	Attributes   map[string]string `json:"attributes"`
	Topology     sdk.Topology      `json:"topology"`
	MountOptions []string          `json:"mountOptions"`
}

// plain drops the differences between "Not supported", "notSupported" and "NOT_SUPPORTED".
func plain(word string) string {
	return strings.ToLower(strings.NewReplacer(" ", "", "_", "", "-", "").Replace(word))
}

func (r reply) kind() sdk.Kind {
	for _, kind := range []sdk.Kind{sdk.Invalid, sdk.Exhausted, sdk.InUse, sdk.NotFound, sdk.Unavailable, sdk.Throttled} {
		if plain(r.Kind) == plain(kind.String()) {
			return kind
		}
	}
	return sdk.Unknown
}
