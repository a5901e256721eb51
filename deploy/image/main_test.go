package main

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// program writes an ELF file that is only its headers.
func program(t *testing.T, machine elf.Machine, segment elf.ProgType) string {
	header := elf.Header64{Machine: uint16(machine), Version: 1, Phoff: 64, Phentsize: 56, Phnum: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	content := must(binary.Append(must(binary.Append(nil, binary.LittleEndian, header)), binary.LittleEndian, elf.Prog64{Type: uint32(segment)}))
	file := filepath.Join(t.TempDir(), "program")
	if err := os.WriteFile(file, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestPushedImageRunsEachPlatformsBinary(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	programs := map[string]string{"amd64": program(t, elf.EM_X86_64, elf.PT_LOAD), "arm64": program(t, elf.EM_AARCH64, elf.PT_LOAD)}
	var out strings.Builder
	if err := run([]string{"-tag", server.Listener.Addr().String() + "/reroot:1", "-push", programs["amd64"], programs["arm64"]}, &out); err != nil {
		t.Fatal(err)
	}
	printed := must(name.ParseReference(strings.TrimSpace(out.String())))
	if err := validate.Index(must(remote.Index(printed))); err != nil {
		t.Error(err)
	}
	for arch, file := range programs {
		image := must(remote.Image(printed, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch})))
		if c := must(image.ConfigFile()); c.Architecture != arch || !slices.Equal(c.Config.Entrypoint, []string{"/reroot"}) || c.Config.User != "65532:65532" {
			t.Errorf("%s has the configuration %+v", arch, c)
		}
		if !bytes.Contains(must(io.ReadAll(mutate.Extract(image))), must(os.ReadFile(file))) {
			t.Errorf("the %s image lacks its program", arch)
		}
	}
}

func TestArchiveIsReproducible(t *testing.T) {
	archive := func(modified time.Time) []byte {
		file, binary := filepath.Join(t.TempDir(), "image.tar"), program(t, elf.EM_X86_64, elf.PT_LOAD)
		if err := errors.Join(os.Chtimes(binary, modified, modified), run([]string{"-tag", "registry.example/reroot:1", "-o", file, binary}, io.Discard)); err != nil {
			t.Fatal(err)
		}
		return must(os.ReadFile(file))
	}
	if !bytes.Equal(archive(time.Unix(1e9, 0)), archive(time.Now())) {
		t.Error("two builds differ")
	}
}

func TestRefusals(t *testing.T) {
	for want, args := range map[string][2]string{
		"needs a registry and a tag": {"reroot", program(t, elf.EM_X86_64, elf.PT_LOAD)},
		"CGO_ENABLED=0":              {"registry.example/reroot:1", program(t, elf.EM_X86_64, elf.PT_INTERP)},
		"not amd64 or arm64":         {"registry.example/reroot:1", program(t, elf.EM_S390, elf.PT_LOAD)},
		"no Linux program":           {"registry.example/reroot:1", "main.go"},
	} {
		file := filepath.Join(t.TempDir(), "image.tar")
		err := run([]string{"-tag", args[0], "-o", file, args[1]}, io.Discard)
		if _, written := os.Stat(file); err == nil || !strings.Contains(err.Error(), want) || written == nil {
			t.Errorf("got %v, want %q and no file", err, want)
		}
	}
}
