package standalone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
)

func parseListen(address string) (netip.AddrPort, error) {
	host, port, _ := net.SplitHostPort(address) // on failure the port is empty, and refused below
	if strings.EqualFold(host, "localhost") {
		host = ""
	}
	parsed, err := netip.ParseAddrPort(net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil || !parsed.Addr().IsLoopback() {
		return parsed, fmt.Errorf("cannot listen on %q: give a loopback address and a port, such as 127.0.0.1:7443; from another machine, use an SSH tunnel", address)
	}
	return parsed, nil
}

// listen prefers the last run's port to a new one, so that copies of the
// kubeconfig and clients that are still running go on working.
func listen(ctx context.Context, dir *dataDir, address netip.AddrPort) (net.Listener, error) {
	candidates := []netip.AddrPort{address}
	if text, err := os.ReadFile(dir.file(portFile)); err == nil && address.Port() == 0 {
		if last, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 16); err == nil {
			candidates = []netip.AddrPort{netip.AddrPortFrom(address.Addr(), uint16(last)), address}
		}
	}
	var err error
	for _, candidate := range candidates {
		var listener net.Listener
		if listener, err = new(net.ListenConfig).Listen(ctx, "tcp", candidate.String()); err != nil {
			continue
		}
		if err := dir.write(portFile, fmt.Appendln(nil, listener.Addr().(*net.TCPAddr).Port)); err != nil {
			return nil, errors.Join(err, listener.Close())
		}
		return listener, nil
	}
	return nil, fmt.Errorf("%w; choose another address with --listen", err)
}
