package host

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
)

// A Registration is what a plugin tells the kubelet's plugin watcher.
type Registration struct {
	// Type is "CSIPlugin", "DRAPlugin" or "DevicePlugin".
	Type, Name string
	// Endpoint is the socket that the kubelet is to dial, or "" for the one that was asked.
	Endpoint string
}

// Registrations asks sockets in a plugin registry what the kubelet asks each of
// them, all at once. A socket that has no such service gives the zero value.
func (v *View) Registrations(ctx context.Context, sockets []string) ([]Registration, []error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	answers, errs := make([]Registration, len(sockets)), make([]error, len(sockets))
	var asking sync.WaitGroup
	for i, name := range sockets {
		socket, err := v.openSocket(name)
		if errs[i] = err; err == nil {
			asking.Go(func() {
				defer socket.close()
				answers[i], errs[i] = socket.getInfo(ctx)
			})
		}
	}
	asking.Wait()
	return answers, errs
}

// getInfo makes the one gRPC call by hand: the library would add megabytes to the program.
func (e *entry) getInfo(ctx context.Context) (Registration, error) {
	const frameHead, longest, unimplemented = 5, 64 << 10, "12"
	transport := &http.Transport{Protocols: new(http.Protocols), DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", e.self())
	}}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://localhost/pluginregistration.Registration/GetInfo", bytes.NewReader(make([]byte, frameHead)))
	if err != nil {
		return Registration{}, err
	}
	request.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}
	response, err := transport.RoundTrip(request)
	var body []byte
	if err == nil {
		defer response.Body.Close()
		body, err = io.ReadAll(io.LimitReader(response.Body, longest))
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return Registration{}, fmt.Errorf("it gave no answer in %v", Patience)
	} else if err != nil {
		return Registration{}, err
	}
	switch status := cmp.Or(response.Trailer.Get("Grpc-Status"), response.Header.Get("Grpc-Status")); {
	case status == unimplemented:
		return Registration{}, nil
	case status != "0" || len(body) < frameHead || body[0] != 0:
		return Registration{}, fmt.Errorf("it answered with gRPC status %q", status)
	}
	return parseRegistration(body[frameHead:])
}

// parseRegistration reads the kubelet's PluginInfo message.
func parseRegistration(message []byte) (r Registration, err error) {
	fields := map[protowire.Number]*string{1: &r.Type, 2: &r.Name, 3: &r.Endpoint}
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return Registration{}, fmt.Errorf("its answer makes no sense: %w", protowire.ParseError(size))
		}
		if field := fields[number]; field != nil && kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(message)
			*field, _ = protowire.ConsumeString(message[tag:])
		}
		message = message[size:]
	}
	return r, nil
}
