//go:build !linux

package kubelet

import "errors"

func askKernelForListeners() ([]listener, error) { return nil, errors.ErrUnsupported }
