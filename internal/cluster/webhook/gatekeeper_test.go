package webhook

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/reroot-project/reroot/internal/kube"
)

func TestAJobNeverMiscountsAGatedPod(t *testing.T) {
	const (
		untrack   = `PATCH {"metadata":{"$deleteFromPrimitiveList/finalizers":["batch.kubernetes.io/job-tracking"],"resourceVersion":"7"}}`
		lift      = `PATCH {"metadata":{"resourceVersion":"7"},"spec":{"schedulingGates":[{"$patch":"delete","name":"reroot/root-unknown"}]}}`
		deleteAny = `DELETE {"preconditions":{"uid":"uid"}}`
		deleteOld = `DELETE {"preconditions":{"uid":"uid","resourceVersion":"7"}}`
	)
	tracked := []string{batchv1.JobTrackingFinalizer}
	for name, c := range map[string]struct {
		act        func(context.Context, *kube.Client, *corev1.Pod) error
		owner      string
		finalizers []string
		changed    bool
		want       []string
	}{
		"replacing a Job's":               {Replace, "batch/v1", tracked, false, []string{untrack, deleteAny}},
		"replacing one that has changed":  {Replace, "batch/v1", tracked, true, []string{untrack}},
		"replacing one that is half gone": {Replace, "batch/v1", nil, false, []string{deleteOld}},
		"releasing a Job's":               {LiftGate, "batch/v1", tracked, false, []string{lift}},
		"releasing one that is half gone": {LiftGate, "batch/v1", nil, false, []string{deleteOld}},
		"releasing another kind of Job's": {LiftGate, "other.example/v1", nil, false, []string{lift}},
	} {
		var got []string
		api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if got = append(got, r.Method+" "+strings.TrimSpace(string(must(io.ReadAll(r.Body))))); c.changed {
				w.WriteHeader(http.StatusConflict)
			}
		}))
		pod := podOf(backup)
		pod.ResourceVersion, pod.Finalizers = "7", c.finalizers
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: c.owner, Kind: "Job", Controller: new(true)}}
		err := c.act(t.Context(), must(kube.New(&rest.Config{Host: api.URL})), pod)
		if api.Close(); (err != nil) != c.changed || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, c.want)
		}
	}
}
