package typed

import (
	"context"
	"log/slog"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// A Query selects objects of one resource, in all namespaces unless it names one.
type Query struct {
	Client                              rest.Interface
	Resource, Namespace, Fields, Labels string
}

func (q Query) request() *rest.Request {
	r := q.Client.Get().NamespaceIfScoped(q.Namespace, q.Namespace != "").Resource(q.Resource)
	if q.Fields != "" {
		r.Param("fieldSelector", q.Fields)
	}
	if q.Labels != "" {
		r.Param("labelSelector", q.Labels)
	}
	return r
}

// List visits the objects a page at a time, and returns the list's resource version.
func List[T metav1.Object](ctx context.Context, q Query, visit func(T)) (string, error) {
	// One page is most of the memory that a list takes, and a Node lists dozens of images.
	pageSize := "100"
	if q.Resource == "nodes" {
		pageSize = "25"
	}
	for next := ""; ; {
		page, err := q.request().Param("limit", pageSize).Param("continue", next).Timeout(time.Minute).Do(ctx).Get()
		if err != nil {
			return "", err
		}
		list, err := meta.ListAccessor(page)
		if err == nil {
			err = meta.EachListItem(page, func(item runtime.Object) error {
				visit(item.(T))
				return nil
			})
		}
		if err != nil {
			return "", err
		}
		if next = list.GetContinue(); next == "" {
			return list.GetResourceVersion(), nil
		}
	}
}

// A Sink hears of objects from [Follow], one call at a time. Any field may be nil.
type Sink[T metav1.Object] struct {
	Put, Drop func(T)
	// Listed follows a full list. What was last Put before start is gone.
	Listed func(start time.Time)
	// Live says whether changes are arriving.
	Live func(bool)
}

// Follow lists and then watches until ctx ends. Unlike an informer it keeps no
// object, so memory is what the sink keeps, and it tells when it falls behind.
func Follow[T metav1.Object](ctx context.Context, log *slog.Logger, q Query, sink Sink[T]) {
	const firstPause, longestPause = 250 * time.Millisecond, 5 * time.Second
	version, pause := "", firstPause
	for {
		var err error
		start := time.Now()
		if version == "" {
			if version, err = List(ctx, q, func(item T) { call(sink.Put, item) }); err == nil {
				call(sink.Listed, start)
			}
		}
		if err == nil {
			err = watchFrom(ctx, q, &version, sink)
		}
		if ctx.Err() != nil {
			return
		}
		if time.Since(start) > longestPause {
			if pause = firstPause; err == nil {
				continue // the server ends every watch in time
			}
		}
		call(sink.Live, false)
		if err != nil {
			log.Warn("cannot follow "+q.Resource, "error", err)
		}
		if !Sleep(ctx, wait.Jitter(pause, 0.5)) {
			return
		}
		pause = min(2*pause, longestPause)
	}
}

// watchFrom keeps version current, and empties it if the server cannot go on from there.
func watchFrom[T metav1.Object](ctx context.Context, q Query, version *string, sink Sink[T]) (err error) {
	defer func() {
		if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) {
			*version = ""
		}
	}()
	limit := wait.Jitter(5*time.Minute, 1)
	ctx, cancel := context.WithTimeout(ctx, limit+time.Minute) // for a server that has gone silent
	defer cancel()
	w, err := q.request().Param("watch", "true").Param("allowWatchBookmarks", "true").Param("resourceVersion", *version).
		Param("timeoutSeconds", strconv.Itoa(int(limit.Seconds()))).Watch(ctx)
	if err != nil {
		return err
	}
	defer w.Stop()
	call(sink.Live, true)
	for event := range w.ResultChan() {
		item, ok := event.Object.(T)
		if !ok {
			return apierrors.FromObject(event.Object)
		}
		switch event.Type {
		case watch.Added, watch.Modified:
			call(sink.Put, item)
		case watch.Deleted:
			call(sink.Drop, item)
		}
		*version = item.GetResourceVersion()
	}
	return ctx.Err()
}

func call[T any](f func(T), arg T) {
	if f != nil {
		f(arg)
	}
}

// Sleep waits, and returns false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
