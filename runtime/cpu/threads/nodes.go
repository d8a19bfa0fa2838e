package threads

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
)

// Node is a socket, or a part of one, that has memory of its own.
type Node struct {
	Number int
	CPUs   []int // those that the process may run on
}

// Nodes returns the nodes that the process may run on, or none where the system does not say.
var Nodes = sync.OnceValue(func() []Node { return readNodes(os.DirFS("/sys"), allowedCPUs()) })

func readNodes(sys fs.FS, allowed []int) (nodes []Node) {
	lists, _ := fs.Glob(sys, "devices/system/node/node*/cpulist")
	for _, list := range lists {
		var n Node
		text, _ := fs.ReadFile(sys, list)
		for span := range strings.SplitSeq(string(text), ",") { // such as 0-15,32
			var first, last int
			if found, _ := fmt.Sscanf(span, "%d-%d", &first, &last); found > 0 {
				n.CPUs = append(n.CPUs, slices.DeleteFunc(slices.Clone(allowed), func(cpu int) bool { return cpu < first || cpu > max(first, last) })...)
			}
		}
		if _, err := fmt.Sscanf(path.Base(path.Dir(list)), "node%d", &n.Number); err == nil && len(n.CPUs) > 0 {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// nodeOf deals a pool's workers to the nodes in proportion to their CPUs. Neighbours stay together, since they have
// neighbouring shares of each job, and take from each other first.
func nodeOf(nodes []Node, worker, workers int) Node {
	cpus := 0
	for _, n := range nodes {
		cpus += len(n.CPUs)
	}
	place := worker * cpus / workers
	for place >= len(nodes[0].CPUs) {
		place, nodes = place-len(nodes[0].CPUs), nodes[1:]
	}
	return nodes[0]
}
