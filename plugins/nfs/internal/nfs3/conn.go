package nfs3

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"syscall"
	"time"
)

const (
	lastFragment = 1 << 31
	maxRecord    = 4 << 20
	// cancelGrace is how long a cancelled call still waits for its reply, so
	// that a request it sent does not land in the middle of the next call.
	cancelGrace = time.Second
)

// conn is a TCP connection that carries many calls at once (RFC 5531). It never
// sends a request twice. Once it has failed, it stays so.
type conn struct {
	socket net.Conn
	// reserved says that the source port is below 1024.
	reserved bool
	// alive ends with the reason why the connection did.
	alive context.Context
	fail  context.CancelCauseFunc

	mu      sync.Mutex
	lastID  uint32
	waiting map[uint32]chan *reply
}

// dial connects from a reserved port if asked to and this process may.
func dial(ctx context.Context, address string, reserved bool) (*conn, error) {
	const lowest, limit, tries = 665, 1024, 32 // the range that Linux's client uses
	for try := 0; ; try++ {
		var dialer net.Dialer
		if reserved = reserved && try < tries; reserved {
			dialer.LocalAddr = &net.TCPAddr{Port: lowest + rand.N(limit-lowest)}
		}
		socket, err := dialer.DialContext(ctx, "tcp", address)
		switch {
		case err == nil:
			return newConn(socket, reserved), nil
		case reserved && (errors.Is(err, syscall.EACCES) || errors.Is(err, syscall.EPERM)):
			reserved = false
		case reserved && (errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, syscall.EADDRNOTAVAIL)):
		default:
			return nil, err
		}
	}
}

func newConn(socket net.Conn, reserved bool) *conn {
	if tcp, ok := socket.(*net.TCPConn); ok {
		// Closing then drops unsent requests, and frees a scarce port at once.
		_ = tcp.SetLinger(0)
	}
	// IDs start at random, or a server's reply cache could answer for an earlier connection.
	c := &conn{socket: socket, reserved: reserved, lastID: rand.Uint32(), waiting: map[uint32]chan *reply{}}
	c.alive, c.fail = context.WithCancelCause(context.Background())
	context.AfterFunc(c.alive, func() { socket.Close() })
	go c.receive()
	return c
}

func (c *conn) close() { c.fail(net.ErrClosed) }

func (c *conn) receive() {
	in := bufio.NewReader(c.socket)
	for {
		record, err := readRecord(in)
		if errors.Is(err, io.EOF) {
			err = errors.New("it closed the connection")
		}
		if err != nil {
			c.fail(err)
			return
		}
		r := &reply{rest: record}
		if caller := c.forget(r.word()); caller != nil {
			caller <- r
		}
	}
}

func readRecord(in io.Reader) (record []byte, err error) {
	for header := uint32(0); header&lastFragment == 0; {
		if err := binary.Read(in, binary.BigEndian, &header); err != nil {
			return nil, err
		}
		start, size := len(record), int(header&^lastFragment)
		if size > maxRecord-start {
			return nil, errMalformed
		}
		record = append(record, make([]byte, size)...)
		if _, err := io.ReadFull(in, record[start:]); err != nil {
			return nil, err
		}
	}
	return record, nil
}

func (c *conn) expect() (id uint32, answer chan *reply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	c.waiting[c.lastID] = make(chan *reply, 1)
	return c.lastID, c.waiting[c.lastID]
}

func (c *conn) forget(id uint32) chan *reply {
	c.mu.Lock()
	defer c.mu.Unlock()
	caller := c.waiting[id]
	delete(c.waiting, id)
	return caller
}

// exchange sends a request, which lacks only its ID, and returns the reply after
// the ID. A server that stays silent for timeout loses the connection.
func (c *conn) exchange(ctx context.Context, request message, timeout time.Duration) (*reply, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	id, answer := c.expect()
	defer c.forget(id)
	silence := time.AfterFunc(timeout, func() { c.fail(fmt.Errorf("no reply in %s", timeout)) })
	defer silence.Stop()
	if _, err := c.socket.Write(append(message{}.words(lastFragment|uint32(4+len(request)), id), request...)); err != nil {
		c.fail(err)
	}
	var graceOver <-chan time.Time
	for cancelled := ctx.Done(); ; {
		select {
		case r := <-answer:
			return r, nil
		case <-c.alive.Done():
			if len(answer) > 0 {
				return <-answer, nil
			}
			return nil, context.Cause(c.alive)
		case <-cancelled:
			cancelled, graceOver = nil, time.After(cancelGrace)
		case <-graceOver:
			err := fmt.Errorf("no reply before the call ended: %w", ctx.Err())
			c.fail(err)
			return nil, err
		}
	}
}
