package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/syntax"
)

const checkout = "../.."

// eachPage runs test with the text of every page of the manual.
func eachPage(t *testing.T, test func(t *testing.T, name, text string)) {
	pages, _ := filepath.Glob(checkout + "/docs/*.md")
	for _, name := range append(pages, checkout+"/README.md", checkout+"/test/README.md") {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		t.Run(strings.TrimPrefix(name, checkout+"/"), func(t *testing.T) { test(t, name, string(text)) })
	}
}

func codeBlocks(text, language string) []string {
	var blocks []string
	for _, m := range regexp.MustCompile("(?ms)^ *```"+language+"\n(.*?)^ *```$").FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, m[1])
	}
	return blocks
}

// TestDocsShowWhatCommandsPrint runs the "$ " lines of every console block, in
// a copy of the examples. A line of "..." stands for any lines.
func TestDocsShowWhatCommandsPrint(t *testing.T) {
	eachPage(t, func(t *testing.T, _, text string) {
		dir := t.TempDir()
		if err := os.CopyFS(filepath.Join(dir, "examples"), os.DirFS(checkout+"/examples")); err != nil {
			t.Fatal(err)
		}
		for _, block := range codeBlocks(text, "console") {
			for _, step := range strings.Split("\n"+block, "\n$ ")[1:] {
				command, shown, _ := strings.Cut(strings.TrimSuffix(step, "\n"), "\n")
				if _, err := exec.LookPath("helm"); err != nil && strings.Contains(command, "examples/chart") {
					t.Skip("no helm")
				}
				cmd := exec.Command("sh", "-c", command)
				cmd.Dir = dir
				got, _ := cmd.CombinedOutput() // many examples show a finding, and exit 1
				pattern := regexp.MustCompile(`(?m)^ *\\\.\\\.\\\.\n`).ReplaceAllString(regexp.QuoteMeta(shown+"\n"), `(?s:.*)`)
				if shown == "" && len(got) > 0 || shown != "" && !regexp.MustCompile(`^`+pattern+`$`).Match(got) {
					t.Errorf("$ %s\nprints\n%s\nand the page shows\n%s", command, got, shown)
				}
			}
		}
	})
}

// The commands in sh blocks need a node or a cluster, where the end-to-end tests
// run them. Here their flags and arguments are checked.
func TestDocsUseRealFlags(t *testing.T) {
	eachPage(t, func(t *testing.T, _, text string) {
		for _, block := range codeBlocks(text, "sh") {
			checkCommandLines(t, block)
		}
	})
}

func TestEveryCommandHasWorkingExamples(t *testing.T) {
	root := newRoot(streams{}, "reroot")
	for _, cmd := range append(root.Commands(), root) {
		if checkCommandLines(t, cmd.Example) == 0 && !cmd.Hidden {
			t.Errorf("%s has no example", cmd.Name())
		}
	}
}

// checkCommandLines parses each call of reroot in a script, and counts them.
func checkCommandLines(t *testing.T, script string) (calls int) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		t.Fatalf("%v in\n%s", err, script)
	}
	syntax.Walk(file, func(n syntax.Node) bool {
		call, ok := n.(*syntax.CallExpr)
		if !ok {
			return true
		}
		var words []string
		for _, word := range call.Args {
			words = append(words, strings.Trim(script[word.Pos().Offset():word.End().Offset()], `"'`))
		}
		if i := slices.Index(words, "reroot"); i == 0 || i == 1 && (words[0] == "sudo" || words[0] == "kubectl") {
			calls++
			if err := parseOnly(words[i+1:]); err != nil {
				t.Errorf("%s: %v", strings.Join(words, " "), err)
			}
		}
		return true
	})
	return calls
}

func parseOnly(args []string) error {
	root := newRoot(streams{strings.NewReader(""), io.Discard, io.Discard}, "reroot")
	for _, cmd := range root.Commands() {
		cmd.RunE = func(*cobra.Command, []string) error { return nil }
	}
	root.SetArgs(args)
	return root.Execute()
}

func TestDocsLinksLeadSomewhere(t *testing.T) {
	eachPage(t, func(t *testing.T, name, text string) {
		for _, m := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`).FindAllStringSubmatch(text, -1) {
			target := name
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(name), m[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Error(err)
			} else if m[2] != "" && !hasHeading(target, m[2]) {
				t.Errorf("%s has no heading #%s", target, m[2])
			}
		}
	})
}

func hasHeading(page, anchor string) bool {
	text, _ := os.ReadFile(page) // a page that cannot be read has none
	return slices.ContainsFunc(regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(string(text), -1), func(m []string) bool {
		return strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-") == anchor
	})
}
