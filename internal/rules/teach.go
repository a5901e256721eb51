package rules

import "bytes"

// teachingWords returns the words of which a document with facts holds one,
// unless its facts are in a hostPath.
func (e *engine) teachingWords() []string {
	words := []string{"CSIDriver"}
	for _, addon := range e.Catalog.Versioned() {
		if image := addon.VersionFrom.Image; image != "" {
			words = append(words, image)
		}
	}
	return words
}

// MayTeach reports whether [Learn] may find facts in a text.
func (s Sieve) MayTeach(text []byte) bool {
	// A hostPath says nothing unless it is a kubelet's, or a known add-on's.
	teaches := holdsAny(text, s.facts) || bytes.Contains(text, []byte("hostPath")) && holdsAny(text, s.findings)
	return teaches && !bytes.Contains(text, []byte("\nkind: "+kindCRD))
}
