package chart

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/reroot-project/reroot/internal/report"
)

// A Remote names a chart that is not in the repository.
type Remote struct {
	// Repo is the URL of a chart repository or of a folder in an OCI registry. With
	// none, Name is an archive's URL, an oci:// reference or REPO/NAME for the user's helm.
	Repo, Name, Version string
	// PlainHTTP is set if the registry may have no TLS.
	PlainHTTP bool
	// Private is set if some of this comes from a Secret.
	Private bool
}

func (r Remote) String() string {
	if r.Private {
		return "a chart that a Secret names"
	}
	if r.Repo != "" {
		r.Name = r.Repo + "/" + r.Name
	}
	return strings.TrimSpace(report.SafeURL(r.Name) + " " + r.Version)
}

// normal returns r in the one form that the cache knows it by.
func (r Remote) normal() Remote {
	if r.Repo = strings.TrimRight(r.Repo, "/"); strings.HasPrefix(r.Repo, "oci://") {
		r.Repo, r.Name = "", r.Repo+"/"+r.Name
	}
	if r.Version == "*" {
		r.Version = ""
	}
	return r
}

var exactVersion = regexp.MustCompile(`^v?\d+\.\d+\.\d+([-+_][\w.+-]*)?$`)

func exact(version string) bool { return exactVersion.MatchString(version) }

// pinned reports whether r means the same chart for ever.
func (r Remote) pinned() bool {
	name := path.Base(r.Name)
	_, tag, _ := strings.Cut(name, ":")
	return exact(r.Version) || exact(tag) || strings.Contains(name, "@sha256:") || isArchive(name)
}

// ErrNotPulled is why a chart that is not at hand is not rendered.
var ErrNotPulled = errors.New("it is not in the cache")

type pulled struct {
	path string
	// stale names the version, if the source may have a newer one by now.
	stale string
}

// fetch returns a chart's archive in the cache. With Pull, one that is not pinned is pulled anew.
func (s *Store) fetch(ctx context.Context, r Remote) (pulled, error) {
	r = r.normal()
	got := pulled{path: filepath.Join(s.Cache, digest(r.Repo, r.Name, r.Version)+".tgz")}
	return s.pulls.Do(got.path, func() (pulled, error) {
		address, err := url.Parse(cmp.Or(r.Repo, r.Name))
		// Safety: for any other scheme helm would run a plugin.
		if err != nil || !slices.Contains([]string{"https", "http", "oci", ""}, address.Scheme) || address.Scheme == "" && (r.Repo != "" || !aliased.MatchString(r.Name)) {
			return got, fmt.Errorf("%s is no HTTP or OCI address", r)
		}
		data, err := os.ReadFile(got.path)
		chart, _ := unpack(data) // one that is damaged is pulled again
		switch {
		case chart != nil && r.pinned():
			return got, nil
		case s.Pull && s.Cache == "":
			return got, report.WithHint(errors.New("there is no folder for the cache"), "set REROOT_CACHE")
		case s.Pull:
			s.Progress("pulling " + r.String())
			return got, s.pull(ctx, r, address, got.path)
		case chart == nil || err != nil:
			return got, report.WithHint(ErrNotPulled, "add --pull to fetch %s with your helm", r)
		}
		got.stale = chart.metadata().Name + " " + chart.metadata().Version
		return got, nil
	})
}

var aliased = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`)

func (s *Store) pull(ctx context.Context, r Remote, address *url.URL, to string) error {
	dir, err := s.scratch()
	if err != nil {
		return err
	}
	helm := s.Helm
	helm.dir = dir // where no file can be taken for the chart
	args := []string{"--destination=" + dir, "--version=" + r.Version, "--repo=" + r.Repo, "--", r.Name}
	if alias := s.aliasOf(ctx, r); alias != "" { // helm uses a login only for a repository that it knows by name
		args = []string{args[0], args[1], "--", alias + "/" + path.Base(r.Name)}
	}
	_, err = helm.run(ctx, append([]string{"pull"}, args...)...)
	// TLS is tried first, so that a repository cannot have a login sent in the clear to a registry that has it.
	loopback := address.Hostname() == "localhost" || net.ParseIP(address.Hostname()).IsLoopback()
	if Refused(err) && address.Scheme == "oci" && (r.PlainHTTP || loopback) && strings.Contains(err.Error(), "HTTP response to HTTPS client") {
		_, err = helm.run(ctx, append([]string{"pull", "--plain-http"}, args...)...)
	}
	if why, ok := errors.AsType[refusal](err); ok {
		return report.WithHint(fmt.Errorf("helm cannot pull %s: %s", r, urls.ReplaceAllStringFunc(string(why), report.SafeURL)),
			"if it needs a login, use 'helm repo add' or 'helm registry login'")
	} else if err != nil {
		return err
	}
	entries, _ := os.ReadDir(dir)
	if len(entries) != 1 {
		return fmt.Errorf("%s wrote no chart archive", s.Helm.Program)
	}
	return keep(filepath.Join(dir, entries[0].Name()), to)
}

var urls = regexp.MustCompile(`\w+://[^\s"]+`)

// keep puts an archive in the cache in one step, as another run may be reading it.
func keep(archive, to string) error {
	if info, err := os.Stat(archive); err == nil && info.Size() > maxUnpacked {
		return errTooLarge
	}
	data, err := os.ReadFile(archive)
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(to), 0o700)); err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(to), ".pull-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(data)
	if err = errors.Join(err, temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), to)
}

type repository struct{ Name, URL string }

// aliasOf returns the user's own name for a chart's repository, with its index brought up to date, or "".
func (s *Store) aliasOf(ctx context.Context, r Remote) string {
	if strings.Contains(r.Name, "://") {
		return ""
	}
	known, _ := s.repos.Do("", func() (all []repository, _ error) { // helm fails if there are none
		out, err := s.Helm.run(ctx, "repo", "list", "--output=json")
		return all, errors.Join(err, json.Unmarshal(out, &all))
	})
	i := slices.IndexFunc(known, func(k repository) bool {
		return strings.TrimRight(k.URL, "/") == r.Repo || r.Repo == "" && k.Name == path.Dir(r.Name)
	})
	if i < 0 {
		return ""
	}
	_, _ = s.repos.Do("update "+known[i].Name, func() ([]repository, error) { // the pull will say what is wrong
		_, err := s.Helm.run(ctx, "repo", "update", "--", known[i].Name)
		return nil, err
	})
	return known[i].Name
}
