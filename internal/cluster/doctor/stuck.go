package doctor

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	failedClaim = "FailedPrepareDynamicResources"
	// settleTime is how long a volume or claim may fail while its pod starts. One whose
	// plugin answers with an error is stuck sooner, once it has done so mostTries times.
	settleTime = time.Minute
	mostTries  = 5
)

var (
	namesVolume    = regexp.MustCompile(`for volume "([^"/]+)"`)
	namesCSIDriver = regexp.MustCompile(`(?:driver name|does not contain driver) ([\w.-]*\w)`)
	namesDRADriver = regexp.MustCompile(`(?:DRA driver|plugin name|plugin) (\S+) (?:is not registered|not found in the list)`)
	pluginAnswered = regexp.MustCompile(`rpc error: code = (Internal|Unknown|InvalidArgument|FailedPrecondition|NotFound)|NodePrepareResources failed`)
)

// stuck returns a complaint for each pod that waits in vain for a volume or a claim, or to be rid of a volume.
func (s *survey) stuck(ctx context.Context) (found []complaint) {
	for _, c := range s.complaints {
		waits := c.pod != nil && c.pod.unprepared() && time.Since(c.last) < recent &&
			slices.Contains([]string{"FailedMount", "FailedMapVolume", "FailedAttachVolume", failedClaim}, c.reason)
		if waits && !c.registeredSince() && (c.pod.waited() > settleTime || c.times >= mostTries && pluginAnswered.MatchString(c.message)) {
			found = append(found, c)
		}
	}
	if found != nil {
		// The kubelet pulls images once all is mounted, and leaves the pod's status as it is meanwhile.
		pulls := map[types.UID]time.Time{}
		s.gap("events", listEvents(ctx, s.client, "reason=Pulling", func(e corev1.Event) {
			if e.Reason == "Pulling" && lastSeen(e).After(pulls[e.InvolvedObject.UID]) {
				pulls[e.InvolvedObject.UID] = lastSeen(e)
			}
		}))
		found = slices.DeleteFunc(found, func(c complaint) bool { return !pulls[c.pod.Metadata.UID].Before(c.last) })
	}
	for _, p := range s.pods {
		if p.node != nil && !p.node.Down && p.overdue() { // a failed unmount gives no event
			found = append(found, p.complaint(""))
		}
	}
	return found
}

// registeredSince reports whether a complaint misses a CSI driver that its node has now.
func (c complaint) registeredSince() bool {
	match := namesCSIDriver.FindStringSubmatch(c.message)
	return match != nil && slices.Contains(c.node.registered, match[1])
}

// pluginsFor returns the node plugins that a complaint about a volume or claim may be
// about. They are sure if they name its driver.
func (s *survey) pluginsFor(ctx context.Context, c complaint, dra bool) (plugins []*pod, sure bool) {
	var drivers []string
	if dra {
		drivers = s.claimDrivers(ctx, c)
	} else {
		drivers = s.volumeDrivers(ctx, c)
	}
	var named, nameless []*pod
	for _, p := range c.node.pods {
		switch {
		case p == c.pod || dra && (p.csi || !p.registers()) || !dra && (!p.csi || drivers == nil):
		case NamedIn(p.texts, drivers) != nil:
			named = append(named, p)
		case p.drivers == nil:
			nameless = append(nameless, p)
		}
	}
	if named != nil {
		return named, true
	}
	return nameless, false
}

// volumeDrivers returns the CSI driver of the volume that a complaint names, or with
// no message those of all its pod's volumes.
func (s *survey) volumeDrivers(ctx context.Context, c complaint) (drivers []string) {
	if match := namesCSIDriver.FindStringSubmatch(c.message); match != nil {
		return match[1:]
	}
	match := namesVolume.FindStringSubmatch(c.message)
	if c.pod == nil || match == nil && c.message != "" {
		return nil
	}
	for _, v := range c.pod.Spec.Volumes {
		switch {
		case match != nil && v.Name == match[1] && v.CSI != nil:
			return []string{v.CSI.Driver}
		case match != nil:
		case v.CSI != nil:
			drivers = append(drivers, v.CSI.Driver)
		case v.PersistentVolumeClaim != nil:
			claim := s.lookUp(ctx, "PersistentVolumeClaims", "/api/v1/namespaces/"+c.pod.Metadata.Namespace+"/persistentvolumeclaims/"+v.PersistentVolumeClaim.ClaimName)
			drivers = append(drivers, s.driverOfPV(ctx, claim.Spec.VolumeName))
		}
	}
	if match != nil {
		drivers = append(drivers, s.driverOfPV(ctx, match[1]))
	}
	slices.Sort(drivers)
	if drivers = slices.DeleteFunc(drivers, func(name string) bool { return name == "" }); len(drivers) == 0 {
		return nil
	}
	return drivers
}

func (s *survey) driverOfPV(ctx context.Context, name string) string {
	if name == "" {
		return ""
	}
	return s.lookUp(ctx, "PersistentVolumes", "/api/v1/persistentvolumes/"+name).Spec.CSI.Driver
}

// claimDrivers returns the DRA driver that a complaint names, or else those of its pod's claims.
func (s *survey) claimDrivers(ctx context.Context, c complaint) (drivers []string) {
	if match := namesDRADriver.FindStringSubmatch(c.message); match != nil {
		return match[1:]
	} else if c.pod == nil {
		return nil
	}
	var claims []*string
	for _, claim := range c.pod.Spec.ResourceClaims {
		claims = append(claims, claim.ResourceClaimName)
	}
	for _, made := range c.pod.Status.ResourceClaimStatuses {
		claims = append(claims, made.ResourceClaimName)
	}
	for _, name := range claims {
		if name != nil {
			claim := s.lookUp(ctx, "ResourceClaims", "/apis/resource.k8s.io/v1/namespaces/"+c.pod.Metadata.Namespace+"/resourceclaims/"+*name)
			for _, device := range claim.Status.Allocation.Devices.Results {
				drivers = append(drivers, device.Driver)
			}
		}
	}
	slices.Sort(drivers)
	return drivers
}

// A lead is what a volume or a claim says about its driver.
type lead struct {
	Spec struct {
		VolumeName string
		CSI        struct{ Driver string }
	}
	Status struct {
		Allocation struct {
			Devices struct{ Results []struct{ Driver string } }
		}
	}
}

// lookUp reads an object once. A kind that cannot be read is one gap.
func (s *survey) lookUp(ctx context.Context, kind, path string) lead {
	found, asked := s.leads[path]
	if !asked {
		if err := s.client.Get(ctx, path, &found); !s.unreadKinds[kind] {
			before := len(s.gaps)
			s.gap(kind, err)
			s.unreadKinds[kind] = len(s.gaps) > before
		}
		s.leads[path] = found
	}
	return found
}

// stuckOn says what a complaint means for the plugin that it is about.
func stuckOn(c complaint) string {
	return cmp.Or(map[string]string{
		"":          "pods that use its volumes were deleted, and do not end",
		failedClaim: "claims on its devices are not prepared",
	}[c.reason], "its volumes do not mount")
}
