package checkup

// A Workload is what makes a pod: a DaemonSet, say, or the pod itself.
type Workload struct{}
