package webhook

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"mime"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reroot-project/reroot/internal/object"
	"github.com/reroot-project/reroot/internal/report"
)

// Any pod may call the webhook, so what one request can cost is bounded.
const (
	// maxReview is above the 3 MiB that the API server takes in a request.
	maxReview = 4 << 20
	// maxValues bounds the parsed tree.
	maxValues = 100_000
	// Reviews above either of these are handled one at a time.
	largeReview = 128 << 10
	manyValues  = 4000
)

// A handler answers AdmissionReviews. What it cannot judge it refuses with an
// HTTP error, not a denial, so that the webhook's failure policy decides.
type handler struct {
	fixer   *fixer
	log     *slog.Logger
	metrics *metrics
	large   chan struct{}
}

func newHandler(m *fixer, log *slog.Logger, metrics *metrics) *handler {
	return &handler{m, log, metrics, make(chan struct{}, 1)}
}

// A refusal is an error with an HTTP status other than 400.
type refusal struct {
	error
	status int
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	start := time.Now()
	response, outcome, err := h.serve(r)
	if err != nil {
		outcome = invalid
		status := http.StatusBadRequest
		if refused, ok := errors.AsType[refusal](err); ok {
			status = refused.status
		}
		cause := shorten(err.Error(), 300)
		h.log.Warn("refused a request", "status", status, "error", cause, "from", r.RemoteAddr)
		http.Error(w, "reroot: "+cause, status)
	} else {
		w.Header().Set("Content-Type", "application/json")
		// If the caller has gone, there is nobody to tell.
		_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: reviewVersion, Kind: reviewKind}, Response: response})
	}
	h.metrics.observe(outcome, time.Since(start))
}

func (h *handler) serve(r *http.Request) (*admissionv1.AdmissionResponse, outcome, error) {
	tooLarge := refusal{fmt.Errorf("the review is larger than %d MiB, which is the limit", maxReview>>20), http.StatusRequestEntityTooLarge}
	switch media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); {
	case r.Method != http.MethodPost:
		return nil, "", refusal{errors.New("a review must be sent by POST"), http.StatusMethodNotAllowed}
	case media != "application/json":
		return nil, "", refusal{errors.New("a review must be application/json"), http.StatusUnsupportedMediaType}
	case r.ContentLength > maxReview:
		return nil, "", tooLarge
	}
	body := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), largeReview)+bytes.MinRead))
	_, err := body.ReadFrom(io.LimitReader(r.Body, largeReview))
	if err == nil && (body.Len() == largeReview || exceeds(body.Bytes(), manyValues)) {
		select {
		case h.large <- struct{}{}:
			defer func() { <-h.large }()
		case <-r.Context().Done():
			return nil, "", refusal{errors.New("the webhook is busy with large reviews"), http.StatusServiceUnavailable}
		}
		_, err = body.ReadFrom(io.LimitReader(r.Body, maxReview-largeReview+1))
	}
	switch {
	case err != nil:
		return nil, "", fmt.Errorf("reading the review: %w", err)
	case body.Len() > maxReview:
		return nil, "", tooLarge
	case exceeds(body.Bytes(), maxValues):
		return nil, "", refusal{fmt.Errorf("the review holds more than %d values, which is the limit", maxValues), http.StatusRequestEntityTooLarge}
	}
	return h.answer(r.Context(), body.Bytes())
}

// exceeds reports whether JSON has more values than this, going by its commas and brackets.
func exceeds(text []byte, values int) bool {
	if len(text) <= values {
		return false
	}
	count, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == ',' || c == '[' || c == '{'):
			count++
		}
	}
	return count > values
}

const reviewVersion, reviewKind = "admission.k8s.io/v1", "AdmissionReview"

func (h *handler) answer(ctx context.Context, text []byte) (*admissionv1.AdmissionResponse, outcome, error) {
	review, err := object.ParseJSON(text)
	if err != nil {
		return nil, "", fmt.Errorf("reading the review: %w", err)
	}
	request := review.Get("request")
	pod := request.Get("object")
	response := &admissionv1.AdmissionResponse{UID: types.UID(request.Str("uid")), Allowed: true}
	switch {
	case review.Str("apiVersion") != reviewVersion || review.Str("kind") != reviewKind:
		return nil, "", errors.New("the body is no " + reviewKind + " of " + reviewVersion)
	case response.UID == "":
		return nil, "", errors.New("the review has no request.uid")
	case request.Str("operation") != string(admissionv1.Create) || request.Str("kind", "kind") != "Pod" || request.Str("subResource") != "":
		return response, unchanged, nil
	case pod.Str("kind") != "Pod" || !pod.Get("spec").Is(object.Map):
		return nil, "", errors.New("request.object is no pod with a spec")
	}

	d, err := h.fixer.decide(ctx, pod)
	if err != nil {
		return nil, "", err
	}
	if _, err := object.Apply(pod, d.edits); err != nil {
		return nil, "", fmt.Errorf("the pod is malformed: %w", err)
	}
	if len(d.edits) > 0 {
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		if response.Patch, err = json.Marshal(d.edits); err != nil {
			return nil, "", err
		}
	}
	for _, warning := range d.warnings {
		response.Warnings = append(response.Warnings, shorten("reroot: "+report.Printable(warning), 256))
	}
	if d.outcome == denied {
		response.Allowed = false
		response.Result = &metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden,
			Message: "this CSI node plugin has a nodeName and so cannot wait, and " + d.why}
	}
	if d.outcome != unchanged {
		name := cmp.Or(pod.Str("metadata", "name"), pod.Str("metadata", "generateName"))
		h.log.Info("reviewed a pod", "outcome", d.outcome, "namespace", shorten(request.Str("namespace"), 63), "pod", shorten(name, 253),
			"node", shorten(d.node, 253), "root", d.root, "why", shorten(d.why, 500), "dryRun", request.Str("dryRun") == "true")
	}
	return response, d.outcome, nil
}
