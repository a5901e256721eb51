package layouts

import "time"

// managedFields is the API server's record of what one client has set on an object, and when it last changed any of that.
type managedFields struct {
	Time     time.Time
	FieldsV1 struct {
		Metadata struct {
			Labels      map[string]struct{} `json:"f:labels"`
			Annotations map[string]struct{} `json:"f:annotations"`
		} `json:"f:metadata"`
	}
}

// writtenAt returns a time since which the layout in an annotation has been in force, or zero.
// The label counts too, since it changes when an override is taken away.
func writtenAt(records []managedFields, annotation string) (latest time.Time) {
	known := false
	for _, r := range records {
		_, wrote := r.FieldsV1.Metadata.Annotations["f:"+annotation]
		_, labelled := r.FieldsV1.Metadata.Labels["f:"+HashLabel]
		if known = known || wrote; (wrote || labelled) && r.Time.After(latest) {
			latest = r.Time
		}
	}
	if !known {
		return time.Time{}
	}
	return latest
}
