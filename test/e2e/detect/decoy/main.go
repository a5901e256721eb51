// Decoy listens on the Unix sockets that it is given, as a kubelet would.
package main

import (
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"time"
)

func main() {
	for _, name := range os.Args[1:] {
		if err := listen(name); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println("listening")
	time.Sleep(time.Hour)
}

// listeners keeps the garbage collector from closing them.
var listeners []net.Listener

func listen(name string) error {
	dir := filepath.Dir(name)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	listener, err := net.Listen("unix", name)
	if listeners = append(listeners, listener); err != nil || filepath.Base(name) == "kubelet.sock" {
		return err
	}
	return os.Rename(name, filepath.Join(dir, "kubelet.sock"))
}
