package layouts

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/reroot-project/reroot/internal/node/binds"
	"github.com/reroot-project/reroot/internal/node/move"
)

// What 'reroot move --cluster' keeps in the cluster.
const (
	// MoveMark is a Node's annotation that holds a [Move], and the label of all that the command makes.
	MoveMark = "reroot/move"
	// FenceNodeAnnotation, on a fence, names its node.
	FenceNodeAnnotation = "reroot/node"
	// Fences and FenceBindings are the collections that hold the two halves of a fence.
	Fences        = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
	FenceBindings = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings"
	// MoveLock is the Lease that a run holds.
	MoveLock = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/reroot-move"
)

// A record has the second version only while it tells of an early copy, which a reader of the first would leave behind.
const moveVersion, earlyVersion = 1, 2

// FenceName returns the name of the policy, and of its binding, that keeps pods off a node.
func FenceName(node string) string {
	const longest = 200
	if len(node) > longest {
		node = fmt.Sprintf("%x", sha256.Sum256([]byte(node)))
	}
	return "reroot-fence-" + node
}

// A Phase is the step that a node's move is to take next.
type Phase string

// A node goes through the first eleven in this order, on the way there and on the way back.
// Only the way there has Prepare, and only the way back Discard.
const (
	Prepare    Phase = "early-copy"
	Check      Phase = "check"
	Fence      Phase = "fence"
	Evict      Phase = "evict"
	DriversOff Phase = "drivers-off"
	Moving     Phase = "move"
	Ready      Phase = "ready"
	DriversOn  Phase = "drivers-on"
	Release    Phase = "release"
	Doctor     Phase = "doctor"
	Discard    Phase = "discard"

	Moved      Phase = "moved"
	RolledBack Phase = "rolled-back"
	Finishing  Phase = "finish"
)

// A Move is one node's progress, and all that a later run needs in order to go on.
type Move struct {
	Version int `json:"version"`
	// ID names the attempt, and so its Jobs.
	ID    string `json:"id"`
	Phase Phase  `json:"phase"`
	// Back says that the node is on its way to From, and Failure why, unless that was asked for.
	Back    bool       `json:"back,omitempty"`
	Failure string     `json:"failure,omitempty"`
	From    move.Place `json:"from"`
	To      move.Place `json:"to"`
	// Trees are those whose bytes move.
	Trees []move.Tree `json:"trees,omitempty"`
	// Early says that the node may hold an early copy that no move has taken up.
	Early bool `json:"early,omitempty"`
	// StopsPods says that every container on the node is restarted.
	StopsPods bool `json:"stopsPods,omitempty"`
	// Cordoned says that the cordon is reroot's.
	Cordoned bool `json:"cordoned,omitempty"`
	// Seen has the roles of pods, by UID, that show on the node and not in their specs.
	Seen   map[string]move.Role `json:"seen,omitempty"`
	Before Inventory            `json:"before,omitzero"`
}

// An Inventory is what worked on a node before its move, and so must work after it.
type Inventory struct {
	// AddOns are DaemonSets and static pods, and Workloads the controllers of volumes' users, each as "Kind namespace/name".
	AddOns    []string `json:"addOns,omitempty"`
	Workloads []string `json:"workloads,omitempty"`
	// Drivers are CSI drivers that those add-ons name, and Unnamed the others that may be theirs.
	Drivers []string `json:"drivers,omitempty"`
	Unnamed []string `json:"unnamed,omitempty"`
	// Devices are extended resources.
	Devices []string `json:"devices,omitempty"`
	// Sockets is how many plugins listened for the kubelet, if one of them shows in no other way.
	Sockets int `json:"sockets,omitempty"`
	// Faults are the errors that doctor found already, each as its rule and subject.
	Faults []string `json:"faults,omitempty"`
}

// UnderWay reports whether the node is between its two places, and so may be fenced.
func (m Move) UnderWay() bool {
	return m.Phase != "" && m.Phase != Moved && m.Phase != RolledBack && m.Phase != Finishing
}

// Goal says where the node's trees go, as in "/var/lib/kubelet, logs in /mnt/big/logs".
func (m Move) Goal() string {
	text := m.To.String()
	for _, t := range m.Trees {
		if t.Holds != binds.Kubelet {
			text += ", " + string(t.Holds) + " in " + t.To
		}
	}
	return text
}

// Encode returns the value of [MoveMark].
func (m Move) Encode() string {
	if m.Version = moveVersion; m.Early {
		m.Version = earlyVersion
	}
	text, _ := json.Marshal(m) // strings always encode
	return string(text)
}

// DecodeMove reads the value of [MoveMark]. That of a node without one has no Phase.
func DecodeMove(text string) (m Move, err error) {
	if text == "" {
		return m, nil
	}
	switch err = json.Unmarshal([]byte(text), &m); {
	case m.Version > earlyVersion: // before err: a later version may change a field's type
		return Move{}, fmt.Errorf("the annotation %s has version %d, and this reroot reads up to version %d", MoveMark, m.Version, earlyVersion)
	case err != nil:
		return Move{}, fmt.Errorf("the annotation %s is malformed: %w", MoveMark, err)
	// A node can write this text, and the ID becomes part of a Job's path.
	case m.Version < 1 || m.Phase == "" || m.ID == "" || strings.Trim(m.ID, "abcdefghijklmnopqrstuvwxyz0123456789") != "" ||
		!strings.HasPrefix(m.From.Root, "/") || !strings.HasPrefix(m.To.Root, "/"):
		return Move{}, fmt.Errorf("the annotation %s lacks its version, phase, ID or roots", MoveMark)
	}
	return m, nil
}

// FreeByHand returns the commands that give a node back to the scheduler, whatever state its kubelet is in.
func (m Move) FreeByHand(node string) string {
	commands := "kubectl delete --ignore-not-found validatingadmissionpolicybinding,validatingadmissionpolicy " + FenceName(node)
	if m.Cordoned {
		commands += "\nkubectl uncordon " + node
	}
	if m.Phase != "" {
		commands += "\nkubectl annotate node " + node + " " + MoveMark + "-"
	}
	if m.Early {
		commands += "\n# on the node, 'reroot move' tells of any early copy, and 'reroot move --rollback' deletes it"
	}
	return commands
}
