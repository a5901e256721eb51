package main

import (
	"context"
	"errors"
	"flag"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// provisioner makes a volume for each claim that the scheduler gave to its node, and deletes released ones.
func provisioner(flags *flag.FlagSet) func(context.Context) error {
	name := flags.String("name", "", "the driver's name")
	return func(ctx context.Context) error {
		client, err := inCluster()
		if err != nil {
			return err
		}
		p := volumes{client.CoreV1(), *name, os.Getenv("NODE_NAME")}
		return repeat(ctx, func() (string, error) {
			return "provisioning", errors.Join(p.create(ctx), p.reclaim(ctx))
		})
	}
}

type volumes struct {
	api          typedv1.CoreV1Interface
	driver, node string
}

func (p volumes) create(ctx context.Context) error {
	claims, err := p.api.PersistentVolumeClaims("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, claim := range claims.Items {
		if claim.Spec.VolumeName != "" ||
			claim.Annotations["volume.kubernetes.io/storage-provisioner"] != p.driver ||
			claim.Annotations["volume.kubernetes.io/selected-node"] != p.node {
			continue
		}
		_, err := p.api.PersistentVolumes().Create(ctx, p.volumeFor(claim), metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return nil
}

func (p volumes) volumeFor(claim corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	name := "pvc-" + string(claim.UID)
	here := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{p.node}}
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{
			Name:        name,
			Labels:      map[string]string{"driver": p.driver, "node": p.node},
			Annotations: map[string]string{"pv.kubernetes.io/provisioned-by": p.driver},
		},
		Spec: corev1.PersistentVolumeSpec{
			AccessModes:                   claim.Spec.AccessModes,
			Capacity:                      claim.Spec.Resources.Requests,
			ClaimRef:                      &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			StorageClassName:              *claim.Spec.StorageClassName,
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
			PersistentVolumeSource:        corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: p.driver, VolumeHandle: name}},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{here}}},
			}},
		},
	}
}

func (p volumes) reclaim(ctx context.Context) error {
	own, err := p.api.PersistentVolumes().List(ctx, metav1.ListOptions{LabelSelector: "driver=" + p.driver + ",node=" + p.node})
	if err != nil {
		return err
	}
	for _, volume := range own.Items {
		if volume.Status.Phase != corev1.VolumeReleased {
			continue
		}
		if err := os.RemoveAll(filepath.Join(store, volume.Name)); err != nil {
			return err
		}
		if err := p.api.PersistentVolumes().Delete(ctx, volume.Name, metav1.DeleteOptions{}); err != nil {
			return err
		}
	}
	return nil
}
