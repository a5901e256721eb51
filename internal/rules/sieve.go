package rules

import (
	"bytes"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/reroot-project/reroot/internal/object"
)

// A Sieve tells by a document's text alone that it need not be parsed. Most
// documents of most inputs are CRDs, access rules and pods with no kubelet path.
// It is the one test of whether a pod matters, in a file or in a cluster.
type Sieve struct {
	// facts are the words that [Sieve.MayTeach] looks for.
	facts [][]byte
	// A document with findings holds one of the words in findings.
	findings [][]byte
	// kinds have rules of their own. An object of another kind that holds no pod
	// has findings only if it holds one of the few words in stray.
	kinds []string
	stray [][]byte
	// releases are words of which a custom resource that embeds a release holds one.
	releases [][]byte
	// engine is the last target's. What is known of a kind is the same for all.
	engine *engine

	operators operatorSieve
}

// NewSieve returns the sieve for these targets, with the facts that they have now.
func NewSieve(targets ...Target) Sieve {
	var facts []string
	findings := []string{entryRegistry, entryPodResources, "_manager_state", "plugins/kubernetes.io", entryDevicePlugins, "KUBELET", "Kubelet", "PodSecurityPolicy", "{{"}
	kinds, stray := []string{"Pod", "PodSecurityPolicy"}, []string{"{{"}
	var e *engine
	for _, t := range targets {
		e = newEngine(t)
		facts = append(facts, e.teachingWords()...)
		findings, kinds = append(findings, e.Catalog.Words()...), append(kinds, e.Catalog.Kinds()...)
		for _, b := range e.bases {
			if b.entry == "" {
				findings, stray = append(findings, plainEnd(b.dir)), append(stray, plainEnd(b.dir))
			} else if parent := path.Dir(b.dir); !e.bases.locate(parent).ok {
				findings = append(findings, plainEnd(parent))
			}
		}
	}
	return Sieve{wordList(facts), wordList(findings), kinds, wordList(stray), releaseWords(), e, newOperatorSieve(targets)}
}

var releaseWords = sync.OnceValue(func() [][]byte {
	var words []string
	for _, k := range releaseKinds {
		words = append(words, k.group+"/v")
	}
	return wordList(words)
})

// plainEnd returns the end of a path, as far as YAML has only one way to write it.
func plainEnd(dir string) string {
	return dir[strings.LastIndexFunc(dir, func(r rune) bool { return r < 0x80 && !isNameByte(byte(r)) })+1:]
}

func wordList(words []string) [][]byte {
	slices.Sort(words)
	var list [][]byte
	for _, word := range slices.Compact(words) {
		list = append(list, []byte(word))
	}
	return list
}

func holdsAny(text []byte, words [][]byte) bool {
	return slices.ContainsFunc(words, func(word []byte) bool { return bytes.Contains(text, word) })
}

// MayConcern reports whether [Review] may have findings for an object of this
// kind, given a text that spells out all its words.
func (s Sieve) MayConcern(kind string, text []byte) bool {
	switch {
	case s.operators.mayConcern(kind, text):
		return true
	case kind == kindCRD:
		return false
	case strings.HasSuffix(kind, "List"), slices.Contains(s.kinds, kind),
		bytes.Contains(text, []byte("containers")), bytes.Contains(text, []byte("Containers")), bytes.Contains(text, []byte("volumeMounts")):
		return holdsAny(text, s.findings)
	}
	return holdsAny(text, s.stray)
}

// Settle returns what [Check] would of an object of this kind, if its text
// shows that to have no findings. The text must spell out all its words.
func (s Sieve) Settle(apiVersion, kind string, text []byte) (result Result, ok bool) {
	custom := isCustom(apiVersion)
	switch {
	case s.MayConcern(kind, text), finderOf(apiVersion, kind) != nil, bytes.Contains(text, []byte(AcceptAnnotation)),
		custom && holdsAny(text, s.releases),
		strings.HasSuffix(kind, "List") && (custom || !onlyOwnKinds(text)):
		return result, false
	case !custom || onlyDescribes(kind):
		return result, true
	case bytes.Contains(text, []byte(IgnoreAnnotation)):
		return result, false
	}
	header := object.NewMap().With("apiVersion", object.NewString(apiVersion)).With("kind", object.NewString(kind))
	if _, _, known := s.engine.operator(header); !known {
		result.Unknown = []string{kind}
	}
	return result, true
}

// onlyOwnKinds reports whether every apiVersion in a text is plainly one of
// Kubernetes' own, and of a group that has no releases.
func onlyOwnKinds(text []byte) bool {
	for _, rest := range bytes.Split(text, []byte("apiVersion"))[1:] {
		line, _, _ := bytes.Cut(rest, []byte("\n"))
		apiVersion := string(bytes.Trim(line, "\"': \r"))
		if !strings.ContainsAny(apiVersion, "0123456789") || strings.Contains(apiVersion, " ") || isCustom(apiVersion) ||
			slices.ContainsFunc(releaseKinds, func(k releaseKind) bool { return k.group == groupOf(apiVersion) }) {
			return false
		}
	}
	return true
}

// SeesHost reports whether a Pod can reach its node's files. One that cannot has
// no use for a kubelet path but to hand it on, as an operator does.
func SeesHost(pod *object.Node) bool {
	return pod.Str("spec", "hostPID") == "true" ||
		slices.ContainsFunc(pod.Items("spec", "volumes"), func(v *object.Node) bool { return v.Get("hostPath").Is(object.Map) })
}

// Admit is [Review] of a Pod as the webhook does it. A pod that does not see the
// host is left alone, so that no ordinary pod depends on the webhook. The chart's
// match conditions must pick every pod that Admit edits, and a test in deploy sees to it.
func Admit(pod *object.Node, t Target) Result {
	if !SeesHost(pod) {
		return Result{}
	}
	t.Admission = true
	return Review(pod, t)
}
