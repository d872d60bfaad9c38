package standalone

import (
	"errors"

	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/chandler-storage/chandler/core/internal/record"
	"github.com/chandler-storage/chandler/core/internal/standalone/kinds"
	"github.com/chandler-storage/chandler/core/internal/standalone/store"
)

// MarkAsBackup makes a copy of a store count as another cluster, by giving chandler's
// own ConfigMaps new UIDs. A server that starts on it then holds whatever looks
// released: any of that may have been given back to a claim since the copy was taken.
func MarkAsBackup(path string) (err error) {
	backup, err := store.Open(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, backup.Close()) }()
	stored, _ := backup.List(kinds.ConfigMap, store.Key{Namespace: record.DefaultNamespace})
	for _, old := range stored {
		if obj := old.Object(); obj.GetLabels()[record.IntentOf] == "" {
			obj.SetUID(uuid.NewUUID())
			if _, err := backup.Put(kinds.ConfigMap, obj, old); err != nil {
				return err
			}
		}
	}
	return nil
}
