package host

import "sync"

// A meter adds up what several goroutines have done, for a function such as [Progress] returns.
type meter struct {
	mu          sync.Mutex
	done, total int64
	tell        func(done int64)
}

// newMeter calls start with the total. It may be nil, or return nil.
func newMeter(start func(total int64) func(done int64), total int64) *meter {
	m := &meter{total: total}
	if start != nil {
		m.tell = start(total)
	}
	return m
}

// add never tells of the total: files may have grown since it was measured.
func (m *meter) add(n int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.done += n; m.tell != nil && m.done < m.total {
		m.tell(m.done)
	}
}

func (m *meter) finish() {
	if m.tell != nil {
		m.tell(m.total)
	}
}
