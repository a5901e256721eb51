package host

import "sync"

// A filePair is a regular file and its copy.
type filePair struct{ src, dst *entry }

func (p filePair) close() { p.src.close(); p.dst.close() }

// A tray collects small files from several workers, because a disk serves many at once faster than
// one after another. The worker that fills it handles them all, while the others fill the next.
type tray struct {
	size   int
	handle func([]filePair) error
	turns  chan struct{} // limits the full trays, and so the open files

	mu    sync.Mutex
	pairs []filePair
}

func newTray(size, atOnce int, handle func([]filePair) error) *tray {
	return &tray{size: size, handle: handle, turns: make(chan struct{}, atOnce)}
}

// add takes a pair over, and will close it.
func (t *tray) add(p filePair) error {
	t.mu.Lock()
	if t.pairs = append(t.pairs, p); len(t.pairs) < t.size {
		t.mu.Unlock()
		return nil
	}
	full := t.pairs
	t.pairs = nil
	t.turns <- struct{}{}
	t.mu.Unlock()

	defer func() { closePairs(full); <-t.turns }()
	return t.handle(full)
}

// close drops what has not been handled. No add may be under way.
func (t *tray) close() {
	if t != nil {
		closePairs(t.pairs)
		t.pairs = nil
	}
}

func closePairs(pairs []filePair) {
	for _, p := range pairs {
		p.close()
	}
}
