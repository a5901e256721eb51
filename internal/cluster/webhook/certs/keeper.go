// Package certs gives one webhook replica a certificate that the API server trusts.
//
// Make a [Keeper] with [New], give [Keeper.Certificate] to the TLS server, and
// call [Keeper.Run].
//
// Each replica signs its own certificate and adds it to the webhook
// configuration's caBundle. No key leaves memory, and replicas share nothing but
// the bundle. Two invariants keep requests from failing:
//
//  1. A certificate is in the bundle for a while before it is served.
//  2. A replica removes another's certificate only if it has expired or its pod is gone.
package certs

import (
	"context"
	"crypto/tls"
	"log/slog"
	"sync/atomic"
	"time"
)

const (
	// settle is how long API servers get to see a replica's first certificate.
	settle = 2 * time.Second
	// recheck bounds a sleep, because timers stand still on a suspended machine.
	recheck = time.Minute
)

// A Cluster is what a [Keeper] needs of the API server.
type Cluster interface {
	// EditBundle replaces each caBundle with what edit makes of it, unless that is
	// nil. It fails if another writer came in between, and may then have replaced some.
	// It does nothing while there is no webhook configuration.
	EditBundle(ctx context.Context, edit func(bundle []byte) []byte) error
	// PodGone reports whether a replica's pod is known not to exist.
	PodGone(ctx context.Context, pod string) bool
}

// Options say whose certificate to keep.
type Options struct {
	// Pod is this replica's name, and Host the name by which the API server calls it.
	Pod, Host string
	Lifetime  time.Duration
	Cluster   Cluster
	Log       *slog.Logger
	// Published is called each time that the bundle had lacked the certificate in use.
	Published func()
}

// A Keeper holds a replica's certificate and replaces it halfway through its life.
type Keeper struct {
	opts    Options
	current atomic.Pointer[tls.Certificate]
	trusted atomic.Bool
	changed chan struct{}

	// The rest belongs to Run.
	next *tls.Certificate
	// due is when the newest certificate has been in the bundle for long enough.
	// It is zero until that one is there.
	due time.Time
	// lacked is set from when a bundle is seen to lack the certificate in use until all have it.
	lacked bool
}

// New makes the first certificate.
func New(opts Options) (*Keeper, error) {
	first, err := issue(opts.Pod, opts.Host, opts.Lifetime)
	if err != nil {
		return nil, err
	}
	k := &Keeper{opts: opts, changed: make(chan struct{}, 1)}
	k.current.Store(first)
	return k, nil
}

// Certificate is for [tls.Config.GetCertificate].
func (k *Keeper) Certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return k.current.Load(), nil
}

// Expiry returns when the certificate in use ends.
func (k *Keeper) Expiry() time.Time { return k.current.Load().Leaf.NotAfter }

// Trusted reports whether API servers have had time to learn the first certificate.
func (k *Keeper) Trusted() bool { return k.trusted.Load() }

// Changed tells k that the webhook configuration was written.
func (k *Keeper) Changed() {
	select {
	case k.changed <- struct{}{}:
	default:
	}
}

// Run keeps the certificate valid and in the bundle until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	for ctx.Err() == nil {
		pause, err := k.step(ctx)
		if err != nil && ctx.Err() == nil {
			k.opts.Log.Warn("cannot publish the certificate yet", "error", err)
			pause = time.Second
		}
		select {
		case <-ctx.Done():
		case <-k.changed:
		case <-time.After(min(pause, recheck)):
		}
	}
}

// step does what is due and says how long it is until something else is.
func (k *Keeper) step(ctx context.Context) (time.Duration, error) {
	current := k.current.Load()
	newest := current
	if k.next != nil {
		newest = k.next
	}
	renewal := newest.Leaf.NotAfter.Add(-k.opts.Lifetime / 2)
	if !time.Now().Before(renewal) {
		next, err := issue(k.opts.Pod, k.opts.Host, k.opts.Lifetime)
		if err != nil {
			return 0, err
		}
		k.next = next
	}
	if err := k.publish(ctx, current); err != nil {
		return 0, err
	}

	switch {
	case k.next == nil && k.Trusted():
		return time.Until(renewal), nil
	case k.due.IsZero():
		wait := settle
		if k.Trusted() && time.Until(current.Leaf.NotAfter) > k.opts.Lifetime/5 {
			wait = max(settle, k.opts.Lifetime/10) // nothing waits on this one
		}
		k.due = time.Now().Add(wait).Round(0)
		return wait, nil
	case time.Now().Before(k.due):
		return time.Until(k.due), nil
	}
	if k.next != nil {
		// The old one stays in the bundle until the next write, for handshakes under way.
		k.current.Store(k.next)
		k.opts.Log.Info("serving a new certificate", "expires", k.Expiry())
	}
	k.next, k.due = nil, time.Time{}
	k.trusted.Store(true)
	return 0, nil
}

func (k *Keeper) publish(ctx context.Context, current *tls.Certificate) error {
	own := []*tls.Certificate{current}
	if k.next != nil {
		own = append(own, k.next)
	}
	err := k.opts.Cluster.EditBundle(ctx, func(bundle []byte) []byte {
		have := parseBundle(bundle)
		if holds(have, own...) {
			return nil
		}
		k.lacked, k.due = k.lacked || !holds(have, current), time.Time{}
		return rebuild(have, own, func(pod string) bool { return pod == k.opts.Pod || k.opts.Cluster.PodGone(ctx, pod) })
	})
	if err == nil && k.lacked {
		k.lacked = false
		k.opts.Log.Info("published the certificate", "expires", k.Expiry())
		k.opts.Published()
	}
	return err
}
