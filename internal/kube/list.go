package kube

import (
	"context"
	"fmt"
	"net/url"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// List calls visit for each object of the collection at path, holding one page
// at a time. T is a type of k8s.io/api, or a struct with only the fields that
// are needed. query may hold a labelSelector or a fieldSelector.
func List[T any](ctx context.Context, c *Client, path string, query url.Values, visit func(T) error) error {
	_, err := list(ctx, c, path, query, func(item *T) error { return visit(*item) })
	return err
}

// list returns the resource version, from which a watch can go on.
func list[T any](ctx context.Context, c *Client, path string, query url.Values, visit func(*T) error) (string, error) {
	for next := ""; ; {
		r := selecting[T](c, path, query).Param("limit", pageSize(new(T)))
		if next != "" {
			r.Param("continue", next)
		}
		page, err := visitPage(ctx, r, visit)
		if err != nil {
			return "", err
		}
		if next = page.GetContinue(); next == "" {
			return page.GetResourceVersion(), nil
		}
	}
}

func selecting[T any](c *Client, path string, query url.Values) *rest.Request {
	r := c.read(path, new(T))
	for key := range query {
		r.Param(key, query.Get(key))
	}
	return r
}

// pageSize is small for large objects, since one page is most of the memory that a list takes.
func pageSize(item any) string {
	switch item.(type) {
	case *corev1.Node: // it lists dozens of images
		return "25"
	case *corev1.Pod, *appsv1.DaemonSet:
		return "100"
	}
	return "500"
}

func visitPage[T any](ctx context.Context, r *rest.Request, visit func(*T) error) (metav1.ListInterface, error) {
	result := r.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	if inProtobuf(result) {
		page, err := result.Get()
		if err == nil {
			err = meta.EachListItem(page, func(object runtime.Object) error {
				if item, ok := any(object).(*T); ok {
					return visit(item)
				}
				return fmt.Errorf("the list at %s holds a %T", r.URL().Path, object)
			})
		}
		if err != nil {
			return nil, err
		}
		return meta.ListAccessor(page)
	}
	var page struct {
		Metadata metav1.ListMeta
		Items    []T
	}
	err := decodeJSON(r, result, &page)
	for i := 0; err == nil && i < len(page.Items); i++ {
		err = visit(&page.Items[i])
	}
	return &page.Metadata, err
}
