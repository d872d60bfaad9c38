package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
)

// finishTime is how long calls under way may take on an orderly stop.
const finishTime = 20 * time.Second

// longestSocket is what fits a socket's address on every system.
const longestSocket = 103

// Socket is a gRPC server on a Unix socket.
type Socket struct {
	*grpc.Server
	listener net.Listener
}

// Listen makes a socket that only its owner can use. It replaces one that a dead
// process left behind, and nothing else.
func Listen(ctx context.Context, file string, log hclog.Logger) (*Socket, error) {
	if len(file) > longestSocket {
		return nil, fmt.Errorf("the socket's path %s is longer than %d bytes; choose a shorter one", file, longestSocket)
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o750); err != nil {
		return nil, err
	}
	if info, err := os.Lstat(file); err == nil {
		if info.Mode().Type() != fs.ModeSocket {
			return nil, fmt.Errorf("%s exists and is not a socket; move it away, or choose another path", file)
		}
		conn, err := new(net.Dialer).DialContext(ctx, "unix", file)
		if err == nil {
			conn.Close()
			return nil, fmt.Errorf("another process is serving %s; stop it first", file)
		}
		if errors.Is(err, unix.ECONNREFUSED) {
			err = os.Remove(file)
		}
		if err != nil {
			return nil, err
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", file)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(file, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	// Requests may hold secrets, so only the outcome is logged.
	logged := func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		answer, err := handle(ctx, req)
		if err != nil {
			log.Warn("a call failed", "call", path.Base(info.FullMethod), "code", status.Code(err).String(), "error", status.Convert(err).Message())
		}
		return answer, err
	}
	return &Socket{Server: grpc.NewServer(grpc.UnaryInterceptor(logged)), listener: listener}, nil
}

// Run serves until ctx ends, lets the calls under way finish, and removes the socket.
func (s *Socket) Run(ctx context.Context) error {
	served := make(chan error, 1)
	go func() { served <- s.Serve(s.listener) }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
	}
	defer time.AfterFunc(finishTime, s.Stop).Stop()
	s.GracefulStop()
	if err := <-served; !errors.Is(err, grpc.ErrServerStopped) { // that is, before it had begun
		return err
	}
	return nil
}
