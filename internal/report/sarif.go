package report

import (
	"io"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
)

// SARIF writes a verdict as a SARIF 2.1.0 log, for code scanning services and
// editors. A log with no findings is valid, and closes earlier alerts.
func SARIF(w io.Writer, v Verdict, toolVersion string) error {
	// The schema wants empty lists, not nulls.
	run := sarifRun{ColumnKind: "unicodeCodePoints", Results: []sarifResult{}, Properties: v.Summary}
	driver := &run.Tool.Driver
	driver.Name, driver.Version, driver.Rules = "reroot", toolVersion, []sarifRule{}
	invocation := sarifInvocation{Successful: v.Complete}
	for _, f := range v.Failures {
		at := sarifLocations(Finding{File: f.File, Line: f.Line, Column: f.Column})
		invocation.Notifications = append(invocation.Notifications, sarifNotification{Error, sarifMessage{f.Message}, at})
	}
	// If any result has a list of suppressions, SARIF wants one in each.
	var unsuppressed []sarifSuppression
	if v.Summary.Accepted > 0 {
		unsuppressed = []sarifSuppression{}
	}
	for _, f := range v.Findings {
		if f.File == "" { // it is about the run, and a result must have a place
			invocation.Notifications = append(invocation.Notifications, sarifNotification{f.Severity, sarifMessage{sarifText(f)}, nil})
			continue
		}
		rule := slices.IndexFunc(driver.Rules, func(r sarifRule) bool { return r.ID == f.Rule.name })
		if rule < 0 {
			rule, driver.Rules = len(driver.Rules), append(driver.Rules, sarifHelp(f.Rule))
		}
		result := sarifResult{f.Rule.name, rule, f.Severity, sarifMessage{sarifText(f)}, sarifLocations(f), unsuppressed}
		if f.Accepted != "" {
			result.Suppressions = []sarifSuppression{{map[AcceptedBy]string{ByAnnotation: "inSource", ByFlag: "external"}[f.Accepted], "accepted"}}
		}
		run.Results = append(run.Results, result)
	}
	run.Invocations = []sarifInvocation{invocation}
	return JSON(w, sarifLog{"https://json.schemastore.org/sarif-2.1.0.json", "2.1.0", []sarifRun{run}})
}

func sarifHelp(r Rule) sarifRule {
	help := r.Help()
	plain := strings.NewReplacer("**", "", "`", "").Replace
	headline, _, _ := strings.Cut(help.Summary, ". ")
	markdown := help.Summary + ".\n\n**Symptom:** " + help.Symptom + ".\n\n**Remedy:** " + help.Remedy + "."
	return sarifRule{r.name, sarifMessage{plain(headline)}, sarifMessage{plain(help.Summary) + "."}, sarifMarkdown{plain(markdown), markdown}}
}

// sarifText puts the message alone on the first line, which is all that some viewers show.
func sarifText(f Finding) string {
	text := f.Message
	for _, part := range [][2]string{{"In", f.Subject}, {"Kubelet root", f.Root}, {"Effect", f.Effect}, {"Fix", f.Remedy}} {
		if part[1] != "" {
			text += "\n" + part[0] + ": " + part[1]
		}
	}
	return text
}

func sarifLocations(f Finding) []sarifLocation {
	if f.File == "" {
		return nil
	}
	var l sarifLocation
	l.Physical.Artifact.URI = fileURI(f.File)
	if f.File == Stdin { // a location must have a URI
		l.Physical.Artifact.URI, l.Physical.Artifact.Description = "stdin", sarifMessage{"standard input"}
	}
	if f.Line > 0 {
		l.Physical.Region = sarifRegion{f.Line, f.Column, f.EndLine, f.EndColumn}
	}
	return []sarifLocation{l}
}

// fileURI keeps a relative path relative, so that it resolves in any checkout.
func fileURI(file string) string {
	u := url.URL{Path: filepath.ToSlash(filepath.Clean(file))}
	if filepath.IsAbs(file) {
		u.Scheme = "file"
		if !strings.HasPrefix(u.Path, "/") { // a Windows drive
			u.Path = "/" + u.Path
		}
	}
	return u.String()
}

type (
	sarifLog struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}
	sarifRun struct {
		Tool struct {
			Driver struct {
				Name    string      `json:"name"`
				Version string      `json:"version"`
				Rules   []sarifRule `json:"rules"`
			} `json:"driver"`
		} `json:"tool"`
		ColumnKind  string            `json:"columnKind"`
		Results     []sarifResult     `json:"results"`
		Invocations []sarifInvocation `json:"invocations"`
		Properties  Summary           `json:"properties"`
	}
	sarifInvocation struct {
		Successful    bool                `json:"executionSuccessful"`
		Notifications []sarifNotification `json:"toolExecutionNotifications,omitempty"`
	}
	sarifNotification struct {
		Level     Severity        `json:"level"`
		Message   sarifMessage    `json:"message"`
		Locations []sarifLocation `json:"locations,omitempty"`
	}
	sarifSuppression struct {
		Kind   string `json:"kind"`
		Status string `json:"status"`
	}
	sarifRule struct {
		ID    string        `json:"id"`
		Short sarifMessage  `json:"shortDescription"`
		Full  sarifMessage  `json:"fullDescription"`
		Help  sarifMarkdown `json:"help"`
	}
	sarifMarkdown struct {
		Text     string `json:"text"`
		Markdown string `json:"markdown"`
	}
	sarifResult struct {
		RuleID       string             `json:"ruleId"`
		RuleIndex    int                `json:"ruleIndex"`
		Level        Severity           `json:"level"` // SARIF has the same three words
		Message      sarifMessage       `json:"message"`
		Locations    []sarifLocation    `json:"locations"`
		Suppressions []sarifSuppression `json:"suppressions,omitzero"`
	}
	sarifMessage struct {
		Text string `json:"text"`
	}
	sarifLocation struct {
		Physical struct {
			Artifact struct {
				URI         string       `json:"uri"`
				Description sarifMessage `json:"description,omitzero"`
			} `json:"artifactLocation"`
			Region sarifRegion `json:"region,omitzero"`
		} `json:"physicalLocation"`
	}
	sarifRegion struct {
		StartLine   int `json:"startLine"`
		StartColumn int `json:"startColumn,omitempty"`
		EndLine     int `json:"endLine,omitempty"`
		EndColumn   int `json:"endColumn,omitempty"`
	}
)
