// Command standin plays node add-ons for the end-to-end tests. Each role speaks
// the kubelet's real protocol and treats paths as its real counterparts do.
//
//	standin ROLE [FLAG...]
//
// A copy named after a role plays that role unless told another.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// A role declares its flags, and returns what to run once they are parsed.
type role func(*flag.FlagSet) func(context.Context) error

func main() {
	roles := map[string]role{
		"csi":           csiDriver,
		"registrar":     registrar,
		"provisioner":   provisioner,
		"provider":      provider,
		"canary":        canary,
		"virt-handler":  virtHandler,
		"virt-launcher": virtLauncher,
		"device-plugin": devicePlugin,
		"dra":           draDriver,
		"pod-resources": podResources,
	}
	args := os.Args
	if len(args) > 1 && roles[args[1]] != nil {
		args = args[1:]
	}
	name := filepath.Base(args[0])
	if roles[name] == nil {
		log.Fatalf("usage: standin %s [FLAG...]", strings.Join(slices.Sorted(maps.Keys(roles)), "|"))
	}
	flags := flag.NewFlagSet(name, flag.ExitOnError)
	run := roles[name](flags)
	_ = flags.Parse(args[1:]) // It exits on an error.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	err := run(ctx)
	stopped := ctx.Err() != nil
	stop()
	if err != nil && !stopped {
		log.Fatal("failed: ", err)
	}
}

// serve starts a server on a socket, in place of any stale one. Stopping the server removes the socket.
func serve(socket string, register func(*grpc.Server)) (*grpc.Server, error) {
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	server := grpc.NewServer()
	register(server)
	go func() { _ = server.Serve(listener) }() // It ends only when stopped.
	log.Print("listening on ", socket)
	return server, nil
}

// serveUntilDone serves until the process is told to stop.
func serveUntilDone(ctx context.Context, socket string, register func(*grpc.Server)) error {
	server, err := serve(socket, register)
	if err != nil {
		return err
	}
	<-ctx.Done()
	server.Stop()
	return nil
}

// call connects to a socket for the length of one function.
func call(socket string, use func(*grpc.ClientConn) error) error {
	conn, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	return use(conn)
}

// repeat runs step twice a second until the process is told to stop, and logs its outcome when that changes.
func repeat(ctx context.Context, step func() (string, error)) error {
	var last string
	for {
		outcome, err := step()
		if err != nil {
			outcome = fmt.Sprint("failed: ", err)
		}
		if outcome != last {
			log.Print(outcome)
			last = outcome
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(500 * time.Millisecond):
		}
	}
}

func inCluster() (*kubernetes.Clientset, error) {
	config, err := rest.InClusterConfig()
	if err != nil {
		return nil, err
	}
	return kubernetes.NewForConfig(config)
}
