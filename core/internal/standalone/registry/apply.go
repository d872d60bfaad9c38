package registry

import (
	"context"
	"errors"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/applyconfigurations"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/chandler-storage/chandler/core/internal/standalone/kinds"
	"github.com/chandler-storage/chandler/core/internal/standalone/store"
)

// The schema is large, so it is parsed only if somebody applies.
var typeConverter = sync.OnceValue(func() managedfields.TypeConverter {
	return applyconfigurations.NewTypeConverter(kinds.Scheme)
})

func (r *Registry) apply(ctx context.Context, req Request, patch []byte) (Result, error) {
	patch, err := yaml.ToJSON(patch)
	if err != nil {
		return Result{}, apierrors.NewBadRequest("malformed patch: " + err.Error())
	}
	req.FieldValidation = metav1.FieldValidationStrict // an unknown field can have no owner
	if _, _, err := req.DecodeJSON(patch); err != nil {
		return Result{}, err
	}
	manager, err := req.fieldManager()
	if err != nil {
		return Result{}, err
	}
	return r.modify(ctx, req, func(current *store.Record) (Result, error) {
		var applied unstructured.Unstructured
		if err := applied.UnmarshalJSON(patch); err != nil {
			return Result{}, apierrors.NewBadRequest("malformed patch: " + err.Error())
		}
		live := req.Kind.New()
		if current != nil {
			live = current.Object()
		} else if req.Status || applied.GetUID() != "" {
			return Result{}, req.notFound()
		}
		live.GetObjectKind().SetGroupVersionKind(req.Kind.GroupVersionKind)
		merged, err := manager.Apply(live, &applied, req.Manager, req.Force)
		switch {
		case errors.As(err, new(*apierrors.StatusError)):
			return Result{}, err
		case err != nil:
			return Result{}, apierrors.NewBadRequest(err.Error())
		case current == nil:
			return r.create(req, merged.(kinds.Object))
		}
		obj, old := merged.(kinds.Object), current.Object()
		return r.replace(req, obj, old, current)
	})
}

// trackFields records who changed what, but only once somebody has applied the
// object: tracking costs more than all the rest of a write.
func (req Request) trackFields(obj, old kinds.Object) kinds.Object {
	if len(old.GetManagedFields()) == 0 {
		return obj
	}
	manager, err := req.fieldManager()
	if err != nil {
		obj.SetManagedFields(old.GetManagedFields())
		return obj
	}
	req.Kind.Default(obj)
	obj.GetObjectKind().SetGroupVersionKind(req.Kind.GroupVersionKind)
	old.GetObjectKind().SetGroupVersionKind(req.Kind.GroupVersionKind)
	return manager.UpdateNoErrors(old, obj, req.Manager).(kinds.Object)
}

func (req Request) fieldManager() (*managedfields.FieldManager, error) {
	subresource, ignored := "", "status"
	if req.Status {
		subresource, ignored = "status", "spec"
	}
	version := req.Kind.GroupVersion()
	reset := map[fieldpath.APIVersion]fieldpath.Filter{
		fieldpath.APIVersion(version.String()): fieldpath.NewExcludeSetFilter(fieldpath.NewSet(fieldpath.MakePathOrDie(ignored))),
	}
	scheme := kinds.Scheme
	return managedfields.NewDefaultFieldManager(typeConverter(), scheme, scheme, scheme, req.Kind.GroupVersionKind, version, subresource, reset)
}
