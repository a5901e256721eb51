// Command silentfs mounts a FUSE file system at its argument, and then takes
// every request and answers none. A caller whose request has been taken cannot
// even be killed, which is worse than a server that has merely stopped reading.
package main

import (
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"syscall"
)

// initReply is a fuse_out_header and the fuse_init_out of protocol 7.22.
type initReply struct {
	Length                             uint32
	Error                              int32
	Unique                             uint64
	Major, Minor, MaxReadahead, Flags  uint32
	MaxBackground, CongestionThreshold uint16
	MaxWrite                           uint32
}

func main() {
	log.Fatal(serve(os.Args[1]))
}

func serve(dir string) error {
	fd, err := syscall.Open("/dev/fuse", syscall.O_RDWR, 0)
	if err != nil {
		return err
	}
	if err := syscall.Mount("silent", dir, "fuse.silent", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", fd)); err != nil {
		return err
	}
	request := make([]byte, 1<<16)
	if _, err := syscall.Read(fd, request); err != nil {
		return err
	}
	reply := initReply{Unique: binary.NativeEndian.Uint64(request[8:]), Major: 7, Minor: 22, MaxWrite: 4096}
	reply.Length = uint32(binary.Size(reply))
	packet, err := binary.Append(nil, binary.NativeEndian, reply)
	if err == nil {
		_, err = syscall.Write(fd, packet)
	}
	for err == nil || err == syscall.EINTR { //nolint:errorlint // syscall returns it bare
		_, err = syscall.Read(fd, request)
	}
	return err
}
