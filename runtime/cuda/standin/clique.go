//go:build cuda && nccl

package main

import (
	"crypto/rand"
	"encoding/gob"
	"fmt"
	"net"
	"slices"
)

// This file connects the ranks of a communicator. Each talks to a hub, in the process that made the id,
// over a Unix socket that has no file.

// message is what a rank brings to a meeting.
type message struct {
	Rank, Size, GPU int
	Intent          string // which must be the same on all
	Parts           [][]byte
}

type line struct {
	net.Conn
	*gob.Encoder
	*gob.Decoder
}

func newLine(c net.Conn) line { return line{c, gob.NewEncoder(c), gob.NewDecoder(c)} }

func openHub() (address string, err error) {
	address = "@gocompile-standin-" + rand.Text()
	listener, err := net.Listen("unix", address)
	if err == nil {
		go serveHub(listener)
	}
	return address, err
}

// serveHub takes a message from each rank and gives each of them all, until one is gone.
func serveHub(listener net.Listener) {
	var lines []line
	var all []message
	defer func() {
		for _, l := range lines {
			_ = l.Close()
		}
		_ = listener.Close()
	}()
	for len(all) == 0 || len(all) < all[0].Size {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		l, hello := newLine(conn), message{}
		err = l.Decode(&hello)
		at, _ := slices.BinarySearchFunc(all, hello.Rank, func(m message, rank int) int { return m.Rank - rank })
		if lines, all = slices.Insert(lines, at, l), slices.Insert(all, at, hello); err != nil {
			return
		}
	}
	for {
		for _, l := range slices.Backward(lines) { // rank 0 last, since its process may then end
			if l.Encode(all) != nil {
				return
			}
		}
		for rank, l := range lines {
			if all[rank] = (message{}); l.Decode(&all[rank]) != nil {
				return
			}
		}
	}
}

// clique is one rank's line to the hub.
type clique struct {
	line
	rank, size int
}

func joinClique(address string, rank, size, gpu int) (*clique, error) {
	conn, err := net.Dial("unix", address)
	if err != nil {
		return nil, fmt.Errorf("the id is not one from ncclGetUniqueId: %w", err)
	}
	c := &clique{newLine(conn), rank, size}
	all, err := c.meet(message{Rank: rank, Size: size, GPU: gpu})
	for i, m := range all {
		if m.Rank != i || m.Size != size {
			return nil, fmt.Errorf("the ranks are not 0 to %d, each once", size-1)
		}
		if first := slices.IndexFunc(all, func(other message) bool { return other.GPU == m.GPU }); first < i {
			return nil, fmt.Errorf("ranks %d and %d both have GPU %d", first, i, m.GPU)
		}
	}
	return c, err
}

// meet returns every rank's message, in their order.
func (c *clique) meet(own message) (all []message, err error) {
	if err = c.Encode(own); err == nil {
		err = c.Decode(&all)
	}
	if err != nil {
		return nil, fmt.Errorf("a rank is gone: %w", err)
	}
	return all, nil
}

func (c *clique) leave() { _ = c.Close() }
