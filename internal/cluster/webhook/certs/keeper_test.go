package certs

import (
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const (
	host     = "reroot.example.svc"
	lifetime = 10 * time.Minute
)

// A fakeCluster has slow writes that can conflict, and an API server that learns of them a second late.
type fakeCluster struct {
	mu           sync.Mutex
	bundle, seen []byte
	version      int
	down         bool
	pods         map[string]*Keeper
}

func (c *fakeCluster) EditBundle(_ context.Context, edit func([]byte) []byte) error {
	c.mu.Lock()
	bundle, version, down := c.bundle, c.version, c.down
	c.mu.Unlock()
	if down {
		return errors.New("no API server")
	}
	if bundle = edit(bundle); bundle == nil {
		return nil
	}
	time.Sleep(10 * time.Millisecond)
	c.mu.Lock()
	defer c.mu.Unlock()
	if version != c.version {
		return errors.New("conflict")
	}
	c.store(bundle)
	return nil
}

func (c *fakeCluster) store(bundle []byte) {
	c.bundle = bundle
	c.version++
	time.AfterFunc(time.Second, func() { c.do(func() { c.seen = bundle }) })
	for _, k := range c.pods {
		k.Changed()
	}
}

func (c *fakeCluster) PodGone(_ context.Context, pod string) (gone bool) {
	c.do(func() { gone = c.pods[pod] == nil })
	return gone
}

func (c *fakeCluster) do(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *fakeCluster) start(t *testing.T, pod string) (*Keeper, context.CancelFunc) {
	k, err := New(Options{pod, host, lifetime, c, slog.New(slog.DiscardHandler), func() {}})
	if err != nil {
		t.Fatal(err)
	}
	c.do(func() { c.pods[pod] = k })
	ctx, stop := context.WithCancel(t.Context())
	go k.Run(ctx)
	return k, stop
}

// call verifies k's certificate as the API server would.
func (c *fakeCluster) call(k *Keeper) error {
	pool := x509.NewCertPool()
	c.do(func() { pool.AppendCertsFromPEM(c.seen) })
	_, err := k.current.Load().Leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: pool})
	return err
}

func (c *fakeCluster) owners() (pods []string) {
	c.do(func() {
		for _, cert := range parseBundle(c.bundle) {
			pods = append(pods, cert.Subject.CommonName)
		}
	})
	slices.Sort(pods)
	return pods
}

func inBubble(t *testing.T, test func(*testing.T, *fakeCluster)) {
	synctest.Test(t, func(t *testing.T) { test(t, &fakeCluster{pods: map[string]*Keeper{}}) })
}

func TestTwoReplicasRotateWithNoFailedCall(t *testing.T) {
	inBubble(t, func(t *testing.T, c *fakeCluster) {
		a, _ := c.start(t, "a")
		b, _ := c.start(t, "b")
		served := map[*x509.Certificate]bool{}
		for start := time.Now(); time.Since(start) < 2*lifetime; time.Sleep(700 * time.Millisecond) {
			for _, k := range []*Keeper{a, b} {
				if !k.Trusted() {
					continue
				}
				if err := c.call(k); err != nil {
					t.Fatalf("after %v: %v", time.Since(start), err)
				}
				served[k.current.Load().Leaf] = true
			}
		}
		if len(served) != 8 || len(c.owners()) != 4 {
			t.Errorf("served %d certificates, want 8; the bundle holds %v, want two of each", len(served), c.owners())
		}
	})
}

func TestWipedBundleIsRestored(t *testing.T) {
	inBubble(t, func(t *testing.T, c *fakeCluster) {
		a, _ := c.start(t, "a")
		b, _ := c.start(t, "b")
		time.Sleep(10 * time.Second)
		c.do(func() { c.store([]byte("a placeholder\n")) })
		time.Sleep(1100 * time.Millisecond)
		if err := errors.Join(c.call(a), c.call(b)); err != nil {
			t.Error(err)
		}
	})
}

func TestDeadReplicasLeaveTheBundle(t *testing.T) {
	inBubble(t, func(t *testing.T, c *fakeCluster) {
		for _, pod := range []string{"deleted", "restarted", "restarted", "running"} {
			_, stop := c.start(t, pod)
			time.Sleep(5 * time.Second)
			stop()
		}
		c.do(func() { delete(c.pods, "deleted") })
		c.start(t, "new")
		time.Sleep(5 * time.Second)
		if got, want := c.owners(), []string{"new", "restarted", "running"}; !slices.Equal(got, want) {
			t.Errorf("the bundle holds %v, want %v", got, want)
		}
	})
}

func TestOutageLongerThanALifetime(t *testing.T) {
	inBubble(t, func(t *testing.T, c *fakeCluster) {
		a, _ := c.start(t, "a")
		time.Sleep(5 * time.Second)
		c.do(func() { c.down = true })
		b, _ := c.start(t, "b")
		time.Sleep(2*lifetime + time.Minute)
		if b.Trusted() {
			t.Error("a replica that published nothing is trusted")
		}
		c.do(func() { c.down = false })
		time.Sleep(5 * time.Second)
		if err := errors.Join(c.call(a), c.call(b)); err != nil || !b.Trusted() {
			t.Errorf("error %v, trusted %v", err, b.Trusted())
		}
	})
}
