// Command reroot makes Kubernetes add-ons work wherever the kubelet keeps its files.
package main

import (
	"context"
	"os"
)

func main() {
	os.Exit(run(context.Background(), streams{os.Stdin, os.Stdout, os.Stderr}, os.Args))
}
