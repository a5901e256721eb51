package kubelet

import (
	"encoding/binary"
	"errors"
	"strings"
	"syscall"
)

// The numbers and layouts of sock_diag(7).
const (
	sockDiagByFamily = 20
	stateListen      = 10
	showName         = 0x01
	showUID          = 0x40 // kernels before 5.3 ignore it
	attributeName    = 0
	attributeUID     = 7
)

type diagRequest struct {
	header syscall.NlMsghdr
	family uint8
	_      [3]byte // protocol and padding
	states uint32
	_      uint32 // inode
	show   uint32
	_      [2]uint32 // cookie
}

// askKernelForListeners lists the listening Unix sockets of the caller's
// network namespace. Any user may ask.
func askKernelForListeners() ([]listener, error) {
	fd, err := syscall.Socket(syscall.AF_NETLINK, syscall.SOCK_RAW|syscall.SOCK_CLOEXEC, syscall.NETLINK_INET_DIAG)
	if err != nil {
		return nil, err
	}
	defer syscall.Close(fd)

	request := diagRequest{family: syscall.AF_UNIX, states: 1 << stateListen, show: showName | showUID}
	request.header = syscall.NlMsghdr{Len: uint32(binary.Size(request)), Type: sockDiagByFamily, Flags: syscall.NLM_F_REQUEST | syscall.NLM_F_DUMP}
	packet, err := binary.Append(nil, binary.NativeEndian, request)
	if err == nil {
		err = syscall.Sendto(fd, packet, 0, &syscall.SockaddrNetlink{Family: syscall.AF_NETLINK})
	}
	if err != nil {
		return nil, err
	}

	var all []listener
	buffer := make([]byte, 1<<16)
	for {
		size, err := syscall.Read(fd, buffer)
		if err != nil {
			return nil, err
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:size])
		if err != nil {
			return nil, err
		}
		for _, m := range messages {
			switch m.Header.Type {
			case sockDiagByFamily:
				all = append(all, parseDiagnosis(m.Data))
			case syscall.NLMSG_DONE:
				return all, nil
			default:
				return nil, errors.New("the kernel does not list Unix sockets")
			}
		}
	}
}

// parseDiagnosis reads a unix_diag_msg and the attributes after it.
func parseDiagnosis(data []byte) (l listener) {
	const fixed, attributeHeader = 16, 4
	if len(data) < fixed {
		return l
	}
	l.inode = uint64(binary.NativeEndian.Uint32(data[4:]))
	for data = data[fixed:]; len(data) >= attributeHeader; {
		size, kind := int(binary.NativeEndian.Uint16(data)), binary.NativeEndian.Uint16(data[2:])
		if size < attributeHeader || size > len(data) {
			break
		}
		switch value := data[attributeHeader:size]; {
		case kind == attributeName:
			l.name, _, _ = strings.Cut(string(value), "\x00")
		case kind == attributeUID && len(value) == 4:
			l.uid = binary.NativeEndian.Uint32(value)
		}
		data = data[min((size+3)&^3, len(data)):]
	}
	return l
}
