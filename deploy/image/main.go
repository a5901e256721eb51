// Command image makes reroot's container image from its Linux binaries, with no Docker.
//
//	image -tag REF [-o FILE] [-push] BINARY...
//
// The same binaries always give the same bytes. It is a module of its own so
// that reroot does not depend on a registry client.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(2)
	}
}

func run(args []string, out io.Writer) error {
	flags := flag.NewFlagSet("image", flag.ExitOnError)
	ref := flags.String("tag", "", "the image's `name`, with its registry and tag")
	file := flags.String("o", "", "write an OCI archive to this `file`")
	push := flags.Bool("push", false, "push to the registry, logged in as docker or podman would be")
	_ = flags.Parse(args) // it exits on an error
	if flags.NArg() == 0 || *file == "" && !*push {
		return errors.New("usage: image -tag REF [-o FILE] [-push] BINARY")
	}
	// With no default registry, the name in the archive is the one that was typed.
	tag, err := name.NewTag(*ref, name.StrictValidation)
	if err != nil {
		return fmt.Errorf("the name %q needs a registry and a tag, as in registry.example/reroot:1: %w", *ref, err)
	}
	index, err := build(flags.Args())
	if err != nil {
		return err
	}
	if *file != "" {
		if err := writeArchive(*file, tag, index); err != nil {
			return err
		}
	}
	if *push {
		if err := remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
			return fmt.Errorf("pushing %s: %w", tag, err)
		}
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%s@%s\n", tag, digest)
	return err
}
