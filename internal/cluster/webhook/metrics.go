package webhook

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
)

type metrics struct {
	registry *prometheus.Registry
	reviews  *prometheus.CounterVec
	duration prometheus.Histogram
}

func newMetrics() *metrics {
	m := &metrics{
		registry: prometheus.NewRegistry(),
		reviews:  prometheus.NewCounterVec(prometheus.CounterOpts{Name: "reroot_reviews_total", Help: "Admission reviews, by what became of the pod."}, []string{"outcome"}),
		duration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "reroot_review_duration_seconds", Help: "Time taken to answer an admission review.",
			Buckets: []float64{0.00025, 0.0005, 0.001, 0.002, 0.005, 0.02, 0.1, 0.5, 2},
		}),
	}
	for _, o := range []outcome{unchanged, fixed, gated, denied, unchecked, invalid} {
		m.reviews.WithLabelValues(string(o))
	}
	m.registry.MustRegister(m.reviews, m.duration, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

func (m *metrics) observe(o outcome, took time.Duration) {
	m.reviews.WithLabelValues(string(o)).Inc()
	m.duration.Observe(took.Seconds())
}

// gauge adds a series that is read at each scrape.
func (m *metrics) gauge(name, help string, labels prometheus.Labels, read func() int64) {
	m.registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 { return float64(read()) }))
}

// expose adds the gauges of a replica's state.
func (r *replica) expose() {
	for state, known := range map[string]bool{"known": true, "unknown": false} {
		r.metrics.gauge("reroot_nodes", "Linux nodes, by whether their kubelet root is known.", prometheus.Labels{"root": state}, func() (count int64) {
			r.nodes.each(func(n *node) {
				if !n.windows && known == (n.unknown == nil) {
					count++
				}
			})
			return count
		})
	}
	for _, c := range []cause{neverFixed, earlierRoot} {
		r.metrics.gauge("reroot_unmended_pods", "Pods that are wrong for their node's kubelet root and need replacing.", prometheus.Labels{"cause": string(c)},
			func() int64 { return r.auditor.cases.count(c) })
	}
	r.metrics.gauge("reroot_gated_pods", "Pods that wait behind reroot's scheduling gate.", nil, func() int64 { return r.gatekeeper.cases.count(waiting) })
	r.metrics.gauge("reroot_certificate_expiry_timestamp_seconds", "When the certificate in use ends.", nil, func() int64 { return r.keeper.Expiry().Unix() })
}
