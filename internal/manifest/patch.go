package manifest

import "slices"

// A Patch is a change to the text of one part. It holds only the bytes that it
// writes, so it is cheap to keep. The zero value changes nothing.
type Patch struct {
	// splices are in order, and count from lead.
	lead    int
	splices []splice
	// padding is the last line break, which the splices count on and the text lacks.
	padding     string
	keepPadding bool
}

// Apply returns the changed text, given the very text that the patch was made for.
func (p Patch) Apply(text []byte) []byte {
	if p.splices == nil {
		return text
	}
	if p.padding != "" {
		text = append(slices.Clip(text), p.padding...)
	}
	size := len(text)
	for _, sp := range p.splices {
		size += len(sp.text)
	}
	out, body, done := append(make([]byte, 0, size), text[:p.lead]...), text[p.lead:], 0
	for _, sp := range p.splices {
		out = append(append(out, body[done:max(sp.start, done)]...), sp.text...)
		done = max(sp.end, done)
	}
	if out = append(out, body[done:]...); p.keepPadding {
		return out
	}
	return out[:max(len(out)-len(p.padding), p.lead)]
}
