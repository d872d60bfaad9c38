package api

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/chandler-storage/chandler/core/internal/standalone/store"
)

const (
	maxListings = 64
	listingLife = 5 * time.Minute
)

// listing is a list that a client is reading page by page. Keeping it makes
// all pages one snapshot, and sorts it once and not once a page.
type listing struct {
	id      string // empty until it is kept
	query   string
	records []*store.Record
	version uint64
	offset  int
}

type pages struct {
	mu   sync.Mutex
	kept []listing // oldest first
}

func (s *selection) query() string {
	return fmt.Sprintln(s.kind.Resource, s.scope.Namespace, s.LabelSelector, s.FieldSelector)
}

// cut returns the next page of l, and keeps l if more follow.
func (p *pages) cut(s *selection, l listing) (metav1.ListMeta, []*store.Record) {
	meta, rest := metav1.ListMeta{ResourceVersion: formatVersion(l.version)}, l.records[l.offset:]
	if s.Limit <= 0 || s.Limit >= int64(len(rest)) {
		return meta, rest
	}
	if l.id == "" {
		l.id, l.query = rand.Text(), s.query()
		p.keep(l)
	}
	meta.Continue = fmt.Sprintf("%s-%d", l.id, l.offset+int(s.Limit))
	meta.RemainingItemCount = ptr.To(int64(len(rest)) - s.Limit)
	return meta, rest[:s.Limit]
}

func (p *pages) keep(l listing) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.kept = append(p.kept, l); len(p.kept) > maxListings {
		p.kept = slices.Delete(p.kept, 0, 1)
	}
	id := l.id // the timer must not hold on to the records
	time.AfterFunc(listingLife, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.kept = slices.DeleteFunc(p.kept, func(l listing) bool { return l.id == id })
	})
}

func (p *pages) resume(s *selection) (listing, error) {
	id, number, _ := strings.Cut(s.Continue, "-")
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.kept, func(l listing) bool { return l.id == id })
	if i < 0 {
		return listing{}, apierrors.NewResourceExpired("the continue token has expired; start the list again")
	}
	l := p.kept[i]
	offset, err := strconv.Atoi(number)
	if err != nil || offset < 0 || offset > len(l.records) || l.query != s.query() {
		return listing{}, apierrors.NewBadRequest("the continue token is not from this list")
	}
	l.offset = offset
	return l, nil
}
