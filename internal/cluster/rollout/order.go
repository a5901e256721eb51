package rollout

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reroot-project/reroot/internal/cluster/layouts"
	"github.com/reroot-project/reroot/internal/kube"
	"github.com/reroot-project/reroot/internal/node/host"
	"github.com/reroot-project/reroot/internal/node/move"
	"github.com/reroot-project/reroot/internal/report"
)

// An Order is what was asked of the cluster. It is stored there until the move is finished or rolled back.
type Order struct {
	// These five are as for one node.
	Root        string `json:"root,omitempty"`
	Data        string `json:"data,omitempty"`
	KeepData    bool   `json:"keepData,omitempty"`
	RuntimeData string `json:"runtimeData,omitempty"`
	LogData     string `json:"logData,omitempty"`
	// Selector picks the nodes, by their labels.
	Selector string `json:"selector,omitempty"`
	// Image has reroot as its entrypoint. It runs in Namespace, and is pulled with PullSecrets.
	Image       string   `json:"image"`
	Namespace   string   `json:"namespace"`
	PullSecrets []string `json:"pullSecrets,omitempty"`
	// Force allows the end of pods that nothing would replace.
	Force   bool         `json:"force,omitempty"`
	Allowed host.Allowed `json:"allowed,omitzero"`
	// Goal is what --resume goes on with.
	Goal State `json:"goal"`
}

// The order's place does not depend on a flag, so that any run finds it.
const (
	configMaps = "/api/v1/namespaces/kube-system/configmaps"
	orderName  = "reroot-move"
	orderKey   = "order.json"
	// An order has the second version only if it names a directory that a reader of the first would ignore.
	orderVersion, treesVersion = 1, 2
)

type storedOrder struct {
	Version int `json:"version"`
	Order
}

func (o Order) named() bool { return o.Root != "" || o.Data != "" || o.namesTrees() }

// namesTrees reports whether more than the kubelet's files is to move.
func (o Order) namesTrees() bool { return o.RuntimeData != "" || o.LogData != "" }

// flags returns the flags that name the order's places.
func (o Order) flags() (text string) {
	for _, flag := range [][2]string{{"root", o.Root}, {"data", o.Data}, {"runtime-data", o.RuntimeData}, {"log-data", o.LogData}} {
		if flag[1] != "" {
			text += " --" + flag[0] + " " + report.ShellWord(flag[1])
		}
	}
	if o.KeepData {
		text += " --keep-data"
	}
	return text
}

func (r *run) back() bool { return r.Goal == RolledBack }

// readOrder completes the options from the stored order, if there is one.
func (r *run) readOrder(ctx context.Context) (err error) {
	if r.stored, err = loadOrder(ctx, r.client); err != nil {
		return err
	}
	for _, dir := range []*string{&r.Root, &r.Data, &r.RuntimeData, &r.LogData} {
		if *dir != "" {
			*dir = path.Clean(*dir)
		}
	}
	r.Goal = cmp.Or(map[move.Action]State{move.Rollback: RolledBack, move.Finish: Finished}[r.Action], Applied)
	if old := r.stored; old != nil {
		if r.named() && r.flags() != old.flags() {
			return report.WithHint(fmt.Errorf("the earlier move with%s is not finished", old.flags()),
				"run 'reroot move --cluster --finish' or 'reroot move --cluster --rollback' first")
		}
		if !r.named() {
			r.Root, r.Data, r.KeepData, r.Force = old.Root, old.Data, old.KeepData, r.Force || old.Force
			r.RuntimeData, r.LogData = old.RuntimeData, old.LogData
			r.Allowed.Accept = slices.Concat(r.Allowed.Accept, slices.DeleteFunc(slices.Clone(old.Allowed.Accept), func(a report.Acceptance) bool {
				return slices.Contains(r.Allowed.Accept, a)
			}))
			if r.Allowed.OwnFiles == nil {
				r.Allowed.OwnFiles = old.Allowed.OwnFiles
			}
			if r.Action == move.Resume || r.Action == move.Plan {
				r.Goal, r.Selector = old.Goal, cmp.Or(r.Selector, old.Selector)
			}
			if r.Action == move.Resume && r.Goal == Finished {
				r.Action = move.Finish
			}
		}
		r.Image, r.Namespace = cmp.Or(r.Image, old.Image), cmp.Or(r.Namespace, old.Namespace)
		if r.PullSecrets == nil {
			r.PullSecrets = old.PullSecrets
		}
	}
	if r.Namespace = cmp.Or(r.Namespace, DefaultNamespace); r.named() && r.Image == "" {
		return report.WithHint(errors.New("the nodes are asked and moved from pods, which need reroot's image"), "build one with 'make image', and give --image REF")
	}
	return nil
}

func loadOrder(ctx context.Context, client *kube.Client) (*Order, error) {
	var object corev1.ConfigMap
	if err := client.Get(ctx, configMaps+"/"+orderName, &object); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the progress in %s: %w", client.Host(), explain(err))
	}
	const where = "the ConfigMap kube-system/" + orderName
	var stored storedOrder
	switch err := json.Unmarshal([]byte(object.Data[orderKey]), &stored); {
	case stored.Version > treesVersion: // before err: a later version may change a field's type
		return nil, report.WithHint(fmt.Errorf("%s has version %d, and this reroot reads up to version %d", where, stored.Version, treesVersion),
			"use the release of reroot that began the move")
	case err != nil || stored.Version < 1 || !stored.named() || !slices.Contains([]State{Applied, RolledBack, Finished}, stored.Goal):
		return nil, report.WithHint(fmt.Errorf("%s is damaged: %w", where, cmp.Or(err, errors.New("it lacks its version, directories or goal"))),
			"delete it, and run the move's own command again: each node keeps its own progress")
	}
	return &stored.Order, nil
}

// explain says what to try about the failure of a run's first request.
func explain(err error) error {
	if apierrors.IsForbidden(err) {
		return report.WithHint(err, "this needs a cluster administrator")
	}
	return kube.Explain(err)
}

func (r *run) storeOrder(ctx context.Context) error {
	encode := func(o Order) string {
		stored := storedOrder{orderVersion, o}
		if o.namesTrees() {
			stored.Version = treesVersion
		}
		text, _ := json.Marshal(stored) // strings always encode
		return string(text)
	}
	if r.stored != nil && encode(*r.stored) == encode(r.Order) {
		return nil
	}
	object := corev1.ConfigMap{ObjectMeta: marked(orderName), Data: map[string]string{orderKey: encode(r.Order)}}
	err := r.persist(ctx, func(ctx context.Context) error {
		err := r.client.Update(ctx, configMaps+"/"+orderName, object)
		if apierrors.IsNotFound(err) {
			err = r.client.Create(ctx, configMaps, object, nil)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("storing the order: %w", err)
	}
	r.stored = new(r.Order)
	r.changed.Store(true)
	return nil
}

func (r *run) deleteOrder(ctx context.Context) error {
	if err := r.persist(ctx, func(ctx context.Context) error { return r.remove(ctx, configMaps+"/"+orderName) }); err != nil {
		return fmt.Errorf("deleting the order: %w", err)
	}
	r.stored = nil
	r.changed.Store(true)
	return nil
}

// marked returns the metadata of an object that a run makes.
func marked(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{layouts.MoveMark: "true"}}
}

// remove deletes an object, if it is there.
func (r *run) remove(ctx context.Context, path string) error {
	if err := r.client.Delete(ctx, path); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// ensure creates an object, unless it is there.
func (r *run) ensure(ctx context.Context, collection string, object any) error {
	if err := r.client.Create(ctx, collection, object, nil); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}
