package pipeline

// hardPods has the answer for each row that is no operator's.
var hardPods = map[string]hardAnswer{
	"beegfs-csi-driver":           {replace: true},
	"cubefs-csi":                  {replace: true},
	"harvester-csi-driver":        {},
	"hpe-csi-driver":              {},
	"neuron-device-plugin":        {},
	"amd-device-metrics-exporter": {},
}
