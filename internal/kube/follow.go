package kube

import (
	"context"
	"log/slog"
	"math"
	"net/url"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
)

// A Sink hears of objects from [Follow], one call at a time. Any field may be nil.
type Sink[T any] struct {
	Put, Drop func(*T)
	// Listed follows a full list. What was last Put before start is gone.
	Listed func(start time.Time)
	// Live says whether changes are arriving.
	Live func(bool)
}

// Follow lists as [List] does, and then watches until ctx ends. T is a type of
// the core, apps or admissionregistration group. Unlike an informer Follow keeps
// no object, so memory is what the sink keeps, and it tells when it falls behind.
func Follow[T any](ctx context.Context, log *slog.Logger, c *Client, path string, query url.Values, sink Sink[T]) {
	f := follower[T]{Sink: sink, client: c, path: path, query: query}
	pauses := wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Jitter: 0.5, Cap: 5 * time.Second, Steps: math.MaxInt}
	// The pauses grow until a round lasts, and then start afresh.
	lasts := func(ctx context.Context) (bool, error) {
		start := time.Now()
		err := f.round(ctx)
		lasted := time.Since(start) > pauses.Cap
		if ctx.Err() != nil || lasted && err == nil { // the server ends every watch in time
			return true, nil
		}
		call(sink.Live, false)
		if err != nil {
			log.Warn("cannot follow "+path, "error", err)
		}
		return lasted, nil
	}
	for ctx.Err() == nil {
		_ = pauses.DelayFunc().Until(ctx, true, true, lasts) // it fails only when ctx ends
	}
}

type follower[T any] struct {
	Sink[T]
	client *Client
	path   string
	query  url.Values
	// version is where a watch goes on from. It is empty while a list is due.
	version string
}

// round lists if that is due, and watches for as long as the server allows.
func (f *follower[T]) round(ctx context.Context) (err error) {
	if f.version == "" {
		start := time.Now()
		f.version, err = list(ctx, f.client, f.path, f.query, func(item *T) error {
			call(f.Put, item)
			return nil
		})
		if err != nil {
			return err
		}
		call(f.Listed, start)
	}
	err = f.watch(ctx)
	if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) {
		f.version = ""
	}
	return err
}

func (f *follower[T]) watch(ctx context.Context) error {
	limit := wait.Jitter(5*time.Minute, 1)
	ctx, cancel := context.WithTimeout(ctx, limit+serverPatience) // for a server that has gone silent
	defer cancel()
	w, err := selecting[T](f.client, f.path, f.query).Timeout(0).Param("timeoutSeconds", strconv.Itoa(int(limit.Seconds()))).
		Param("watch", "true").Param("allowWatchBookmarks", "true").Param("resourceVersion", f.version).Watch(ctx)
	if err != nil {
		return err
	}
	defer w.Stop()
	call(f.Live, true)
	for event := range w.ResultChan() {
		item, ok := any(event.Object).(*T)
		if !ok {
			return apierrors.FromObject(event.Object)
		}
		switch event.Type {
		case watch.Added, watch.Modified:
			call(f.Put, item)
		case watch.Deleted:
			call(f.Drop, item)
		}
		f.version = event.Object.(metav1.Object).GetResourceVersion()
	}
	return ctx.Err()
}

func call[T any](f func(T), arg T) {
	if f != nil {
		f(arg)
	}
}
