package api

import (
	"cmp"
	"encoding/json"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// readWriteOptions takes the options of a create, update or patch from the query.
func (c *call) readWriteOptions(patchType types.PatchType) error {
	var options metav1.PatchOptions // a superset of the others
	if err := metav1.Convert_url_Values_To_v1_PatchOptions(&c.query, &options, nil); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	client, _, _ := strings.Cut(c.r.UserAgent(), "/")
	c.Manager = cmp.Or(options.FieldManager, client)
	c.DryRun = len(options.DryRun) > 0
	c.Force = ptr.Deref(options.Force, false)
	c.FieldValidation = options.FieldValidation
	return invalidOptions("PatchOptions", validation.ValidatePatchOptions(&options, patchType))
}

func (s *server) create(c *call) error {
	if err := c.readWriteOptions(""); err != nil {
		return err
	}
	obj, err := c.object()
	if err != nil {
		return err
	}
	return c.answer(s.registry.Create(c.r.Context(), c.Request, obj))
}

func (s *server) update(c *call) error {
	if err := c.readWriteOptions(""); err != nil {
		return err
	}
	obj, err := c.object()
	if err != nil {
		return err
	}
	return c.answer(s.registry.Update(c.r.Context(), c.Request, obj))
}

func (s *server) patch(c *call) error {
	patchType := types.PatchType(c.contentType())
	if err := c.readWriteOptions(patchType); err != nil {
		return err
	}
	patch, err := c.body()
	if err != nil {
		return err
	}
	return c.answer(s.registry.Patch(c.r.Context(), c.Request, patchType, patch))
}

// readDeleteOptions takes them from both the query and the body: a dry run or
// a precondition that was overlooked would delete what the client meant to keep.
func (c *call) readDeleteOptions() (*metav1.Preconditions, error) {
	var options metav1.DeleteOptions
	if err := metav1.Convert_url_Values_To_v1_DeleteOptions(&c.query, &options, nil); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	switch body, err := c.body(); {
	case err != nil:
		return nil, err
	case len(body) == 0:
	case c.contentType() == mediaProtobuf:
		if err := unwrapProtobuf(body, "DeleteOptions", options.Unmarshal); err != nil {
			return nil, err
		}
	default:
		if err := json.Unmarshal(body, &options); err != nil {
			return nil, apierrors.NewBadRequest("not valid DeleteOptions: " + err.Error())
		}
	}
	c.DryRun = len(options.DryRun) > 0 || c.query.Has("dryRun")
	return options.Preconditions, invalidOptions("DeleteOptions", validation.ValidateDeleteOptions(&options))
}

func (s *server) delete(c *call) error {
	preconditions, err := c.readDeleteOptions()
	if err != nil {
		return err
	}
	return c.answer(s.registry.Delete(c.r.Context(), c.Request, preconditions))
}

func (s *server) deleteCollection(c *call) error {
	preconditions, err := c.readDeleteOptions()
	if err != nil {
		return err
	}
	selection, err := c.selection()
	if err != nil {
		return err
	}
	records, version := selection.from(s.store)
	group, ctx := errgroup.WithContext(c.r.Context())
	group.SetLimit(256) // enough at once to share commits
	for _, record := range records {
		req := c.Request
		req.Key = record.Key
		group.Go(func() error {
			if _, err := s.registry.Delete(ctx, req, preconditions); !apierrors.IsNotFound(err) {
				return err
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return c.answerList(metav1.ListMeta{ResourceVersion: formatVersion(version)}, records)
}
