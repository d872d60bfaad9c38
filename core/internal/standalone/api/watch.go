package api

import (
	"bufio"
	"context"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"

	"github.com/chandler-storage/chandler/core/internal/standalone/store"
)

const bookmarkInterval = time.Minute

// watcher streams the changes to a selection.
type watcher struct {
	*selection
	encoding encoding
	out      *bufio.Writer
}

func (s *server) watch(c *call, selection *selection) error {
	ctx := c.r.Context()
	if seconds := ptr.Deref(selection.TimeoutSeconds, 0); seconds > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(min(seconds, 1<<30))*time.Second)
		defer cancel()
	}
	// Fix the start before answering, or a write made on seeing the answer could be missed.
	var initial []*store.Record
	version := selection.version
	if ptr.Deref(selection.SendInitialEvents, version == 0) {
		initial, version = selection.from(s.store)
	} else if version == 0 {
		version = s.store.Version()
	}

	c.w.Header().Set("Content-Type", c.encoding.mediaType()+";stream=watch")
	c.w.WriteHeader(http.StatusOK)
	if err := http.NewResponseController(c.w).Flush(); err == nil {
		w := watcher{selection, c.encoding, bufio.NewWriterSize(impatientWriter{c.w}, 32<<10)}
		if err := w.run(ctx, s.store, initial, version); err != nil {
			s.log.Debug("watch ended", "path", c.r.URL.Path, "error", err)
		}
	}
	return nil
}

func (w *watcher) run(ctx context.Context, s *store.Store, initial []*store.Record, version uint64) error {
	for _, record := range initial {
		if err := w.send(watch.Added, record); err != nil {
			return err
		}
	}
	if ptr.Deref(w.SendInitialEvents, false) {
		if err := w.bookmark(version, map[string]string{metav1.InitialEventsAnnotationKey: "true"}); err != nil {
			return err
		}
	}
	ticker := time.NewTicker(bookmarkInterval)
	defer ticker.Stop()
	for {
		progress, err := s.Since(w.kind, version)
		if err != nil {
			return w.fail(err)
		}
		for _, change := range progress.Changes {
			if err := w.report(change); err != nil {
				return err
			}
		}
		version = progress.Version
		if err := w.out.Flush(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-progress.More:
		case <-ticker.C:
			if err := w.bookmark(version, nil); err != nil {
				return err
			}
		}
	}
}

// report sends a change as the selection sees it: an object that comes to
// match was added, and one that ceases to was deleted.
func (w *watcher) report(change store.Change) error {
	was, is := w.matches(change.Old), !change.Deleted && w.matches(change.Record)
	switch {
	case was && is:
		return w.send(watch.Modified, change.Record)
	case is:
		return w.send(watch.Added, change.Record)
	case was && change.Deleted:
		return w.send(watch.Deleted, change.Record)
	case was:
		last, err := store.NewRecord(w.kind, change.Old.Object(), change.Version)
		if err != nil {
			return err
		}
		return w.send(watch.Deleted, last)
	}
	return nil
}

func (w *watcher) send(eventType watch.EventType, record *store.Record) error {
	object, err := w.encoding.object(record)
	if err != nil {
		return err
	}
	return w.encoding.event(w.out, eventType, object)
}

func (w *watcher) bookmark(version uint64, annotations map[string]string) error {
	if !w.AllowWatchBookmarks {
		return nil
	}
	obj := w.kind.New()
	obj.SetAnnotations(annotations)
	record, err := store.NewRecord(w.kind, obj, version)
	if err != nil {
		return err
	}
	return w.send(watch.Bookmark, record)
}

// fail tells the client why the watch cannot go on.
func (w *watcher) fail(cause error) error {
	status, err := w.encoding.status(statusOf(cause))
	if err != nil {
		return err
	}
	if err := w.encoding.event(w.out, watch.Error, status); err != nil {
		return err
	}
	return w.out.Flush()
}
