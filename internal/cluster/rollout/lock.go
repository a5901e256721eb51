package rollout

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/report"
)

// A run takes over a Lease that it has watched stand still for leaseTime, so no two clocks need agree.
// Its holder stops writing well before that. Unlike client-go's leader election it does not then
// give up: the API server may only be restarting, and if so nobody else could take the Lease either.
const (
	leaseTime = 15 * time.Second
	writeTime = 10 * time.Second
	renewTime = 2 * time.Second
)

// A lock holds invariant 2.
type lock struct {
	// ctx ends if another run takes over, and client writes only while none can have.
	ctx    context.Context
	client *kube.Client

	plain   *kube.Client
	holder  string
	renewed atomic.Pointer[time.Time]
	// stop ends the renewals, and waits for that.
	stop func()
}

func acquire(ctx context.Context, client *kube.Client, d *display) (*lock, error) {
	machine, _ := os.Hostname() // it is only shown
	l := &lock{plain: client, holder: fmt.Sprintf("%s, process %d (%s)", machine, os.Getpid(), rand.Text()[:6])}
	var lease coordinationv1.Lease
	err := client.Get(ctx, layouts.MoveLock, &lease)
	if err == nil {
		err = l.outwait(ctx, &lease, d)
	}
	if apierrors.IsNotFound(err) {
		lease, err = coordinationv1.Lease{ObjectMeta: marked(path.Base(layouts.MoveLock))}, nil
	}
	if err == nil {
		err = l.write(ctx, lease)
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return nil, taken("it has only just begun")
	} else if err != nil {
		return nil, explain(err)
	}
	if l.client, err = client.Guarded(l.fresh); err != nil {
		return nil, err
	}
	var lost context.CancelCauseFunc
	l.ctx, lost = context.WithCancelCause(ctx)
	// An interrupted run still deletes its pods, so the renewals outlast ctx.
	renewing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	l.stop = func() { cancel(); <-stopped; lost(nil) }
	go func() {
		defer close(stopped)
		for sleep(renewing, renewTime) == nil {
			if err := l.renew(renewing); errors.Is(err, errLost) {
				lost(report.WithHint(err, "'reroot move --cluster' shows where each node stands"))
				return
			}
		}
	}()
	return l, nil
}

func taken(by string) error {
	return report.WithHint(errors.New("another run is moving this cluster: "+report.Printable(by)), "wait for it or end it; 'reroot move --cluster' shows where each node stands")
}

// outwait fails as soon as the Lease is renewed.
func (l *lock) outwait(ctx context.Context, lease *coordinationv1.Lease, d *display) error {
	d.say("waiting up to %s to see whether an earlier run is still alive", leaseTime)
	for start := time.Now(); time.Since(start) < leaseTime; {
		var now coordinationv1.Lease
		if err := sleep(ctx, time.Second); err != nil {
			return err
		} else if err := l.plain.Get(ctx, layouts.MoveLock, &now); err != nil {
			return err
		} else if now.ResourceVersion != lease.ResourceVersion {
			return taken("on " + holderOf(now))
		}
	}
	return nil
}

func holderOf(lease coordinationv1.Lease) string {
	if lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}

// write takes or renews the Lease, unless it has changed since it was read.
func (l *lock) write(ctx context.Context, lease coordinationv1.Lease) (err error) {
	now := time.Now()
	lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: &l.holder, LeaseDurationSeconds: new(int32(leaseTime.Seconds())), RenewTime: new(metav1.NewMicroTime(now))}
	if lease.ResourceVersion == "" {
		err = l.plain.Create(ctx, path.Dir(layouts.MoveLock), lease, nil)
	} else {
		err = l.plain.Update(ctx, layouts.MoveLock, lease)
	}
	if err == nil {
		l.renewed.Store(&now)
	}
	return err
}

var errLost = errors.New("another run has taken over, or the Lease kube-system/reroot-move was deleted")

// read returns the Lease if it is still this run's.
func (l *lock) read(ctx context.Context) (lease coordinationv1.Lease, err error) {
	if err = l.plain.Get(ctx, layouts.MoveLock, &lease); apierrors.IsNotFound(err) || err == nil && holderOf(lease) != l.holder {
		err = errLost
	}
	return lease, err
}

func (l *lock) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, writeTime)
	defer cancel()
	lease, err := l.read(ctx)
	if err != nil {
		return err
	}
	return l.write(ctx, lease)
}

// fresh goes by both clocks, since the steady one stands still while a laptop sleeps.
func (l *lock) fresh() error {
	if at := *l.renewed.Load(); max(time.Since(at), time.Since(at.Round(0))) > writeTime {
		return errors.New("the lock could not be renewed lately")
	}
	return nil
}

// release spares the next run its wait. If it fails, the Lease lapses.
func (l *lock) release() {
	l.stop()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(l.ctx), writeTime)
	defer cancel()
	if lease, err := l.read(ctx); err == nil {
		only := fmt.Sprintf(`{"preconditions": {"resourceVersion": %q}}`, lease.ResourceVersion)
		_ = kube.Do(ctx, l.plain.Request(http.MethodDelete, layouts.MoveLock).SetHeader("Content-Type", runtime.ContentTypeJSON).Body([]byte(only)), nil)
	}
}
