package host

import (
	"context"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A Service is how a systemd service stands. The zero value is one of which nothing is known.
type Service struct {
	// Active says that its process runs, and Up for how long.
	Active bool
	Up     time.Duration
	// Failing says that its process has ended by itself, and Stopped that it was stopped or never started.
	Failing, Stopped bool
	// Restarts counts the times that systemd has started it again by itself.
	Restarts int
}

// ServiceState asks systemd about a service.
func (h Host) ServiceState(ctx context.Context, name string) (Service, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	out, err := h.Systemctl(ctx, "show", "--property=ActiveState,SubState,NRestarts,ExecMainStartTimestampMonotonic", "--", name)
	var now unix.Timespec
	if err == nil {
		err = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	}
	if err != nil {
		return Service{}, err
	}
	values := map[string]string{}
	for line := range strings.Lines(out) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		values[key] = value
	}
	var s Service
	s.Restarts, _ = strconv.Atoi(values["NRestarts"]) // systemd counts from version 235
	switch state := values["ActiveState"]; {
	case state == "failed" || strings.Contains(values["SubState"], "auto-restart"):
		s.Failing = true
	case state == "inactive" || state == "deactivating":
		s.Stopped = true
	case state != "":
		started, _ := strconv.ParseInt(values["ExecMainStartTimestampMonotonic"], 10, 64)
		if s.Active = true; started > 0 {
			s.Up = time.Duration(now.Nano()) - time.Duration(started)*time.Microsecond
		}
	}
	return s, nil
}
