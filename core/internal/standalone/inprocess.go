package standalone

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/chandler-storage/chandler/core/internal/standalone/store"
)

// inProcess is an HTTP transport that calls a handler directly.
type inProcess struct {
	handler  http.Handler
	lifetime context.Context
}

func (t *inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	body := cmp.Or(r.Body, io.ReadCloser(http.NoBody))
	defer body.Close()
	if t.lifetime.Err() != nil {
		return nil, store.ErrClosed
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	r = r.WithContext(r.Context()) // a copy: the handler's mux writes to it
	r.Body = body
	if strings.Contains(r.URL.RawQuery, "watch=") {
		return t.stream(r), nil
	}
	var answer bytes.Buffer
	w := &responseWriter{Writer: &answer, header: http.Header{}, flushed: func() {}}
	t.handler.ServeHTTP(w, r)
	return w.response(r, io.NopCloser(&answer)), nil
}

// stream returns once the handler has flushed its header, and pipes the rest.
func (t *inProcess) stream(r *http.Request) *http.Response {
	ctx, cancel := context.WithCancel(r.Context())
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { _ = writer.Close() }) // frees a handler that nobody reads
	begun := make(chan *http.Response, 1)
	w := &responseWriter{Writer: writer, header: http.Header{}}
	w.flushed = sync.OnceFunc(func() { begun <- w.response(r, streamBody{reader, cancel}) }) //nolint:bodyclose // the caller does
	go func() {
		defer cancel()
		defer context.AfterFunc(t.lifetime, cancel)()
		defer w.Flush()
		t.handler.ServeHTTP(w, r.WithContext(ctx))
	}()
	return <-begun
}

type streamBody struct {
	io.Reader
	cancel context.CancelFunc
}

func (b streamBody) Close() error {
	b.cancel()
	return nil
}

type responseWriter struct {
	io.Writer
	header  http.Header
	code    int
	flushed func()
}

func (w *responseWriter) Header() http.Header  { return w.header }
func (w *responseWriter) WriteHeader(code int) { w.code = cmp.Or(w.code, code) }
func (w *responseWriter) Flush()               { w.flushed() }

func (w *responseWriter) Write(p []byte) (int, error) {
	w.Flush()
	return w.Writer.Write(p)
}

// There is no connection to stall, so deadlines have nothing to do.
func (w *responseWriter) SetReadDeadline(time.Time) error  { return nil }
func (w *responseWriter) SetWriteDeadline(time.Time) error { return nil }

func (w *responseWriter) response(r *http.Request, body io.ReadCloser) *http.Response {
	return &http.Response{StatusCode: cmp.Or(w.code, http.StatusOK), Header: w.header, Body: body, ContentLength: -1, Request: r}
}
