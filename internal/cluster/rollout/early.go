package rollout

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reroot-project/reroot/internal/node/errand"
)

// This file has the two steps that leave a node's pods alone: the early copy, and its deletion if no move takes it up.

func (p *pass) prepare(ctx context.Context) error {
	if p.n.record.ID != p.ID { // invariant 3
		if err := p.save(ctx, p.n, p.Move); err != nil {
			return err
		}
	}
	if p.back() {
		// With no Job there is no answer to wait for, and no copy is made only to be deleted.
		if err := p.client.Get(ctx, p.jobs()+"/"+jobName(p.ID, errand.Prepare), new(batchv1.Job)); apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
	}
	out, err := p.answerTo(ctx, p.n, errand.Prepare)
	if err != nil {
		return err
	}
	if out.Result != nil {
		if err := p.refuse(out.Result.Findings...); err != nil {
			return err
		}
	}
	return failureOf(out)
}

func (p *pass) discard(ctx context.Context) error {
	out, err := p.answerTo(ctx, p.n, errand.Discard)
	if err != nil {
		return err
	}
	p.passOn(p.n, out)
	return failureOf(out)
}
