// Package hostmem finds out how much more memory this process can take.
package hostmem

import (
	"io/fs"
	"math"
	"os"
	"path"
	"strconv"
	"strings"
)

// Unknown is the room where nothing says how much there is.
const Unknown = math.MaxInt

// Available returns the bytes that are free or could be freed, swap included, and what sets that bound.
func Available() (bytes int, bound string) { return available(os.DirFS("/")) }

func available(root fs.FS) (bytes int, bound string) {
	meminfo := read(root, "proc/meminfo")
	swap := 1024 * field(meminfo, "SwapFree:", 0)
	if bytes, bound = field(meminfo, "MemAvailable:", Unknown), "this machine"; bytes != Unknown {
		bytes = 1024*bytes + swap
	} else {
		bytes = installed()
	}
	for line := range strings.Lines(read(root, "proc/self/cgroup")) {
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		v, limitsMemory := versions[parts[min(1, len(parts)-1)]]
		if len(parts) < 3 || !limitsMemory {
			continue
		}
		// Every ancestor's limit holds. A container sees its own group as the root, and may lack the rest.
		for group := path.Join("/", parts[2]); ; group = path.Dir(group) {
			if room := v.room(root, path.Join(v.mount, group), swap); room < bytes {
				bytes, bound = room, "this process's cgroup"
			}
			if group == "/" {
				break
			}
		}
	}
	return bytes, bound
}

// A version is how one version of cgroups names a group's files, and the lines of its memory.stat.
type version struct{ mount, limit, usage, statPrefix string }

// versions are filed under the controllers' name in /proc/self/cgroup.
var versions = map[string]version{
	"":       {"sys/fs/cgroup", "memory.max", "memory.current", ""},
	"memory": {"sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"},
}

func (v version) room(root fs.FS, group string, swap int) int {
	limit := field(read(root, path.Join(group, v.limit)), "", Unknown)
	if limit > Unknown/2 {
		return Unknown
	}
	stat := read(root, path.Join(group, "memory.stat"))
	cached := field(stat, v.statPrefix+"active_file ", 0) + field(stat, v.statPrefix+"inactive_file ", 0)
	used := field(read(root, path.Join(group, v.usage)), "", 0) - cached
	return max(0, limit-used) + min(swap, field(read(root, path.Join(group, "memory.swap.max")), "", swap))
}

func read(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, name) // a file that is missing sets no bound
	return string(data)
}

// field returns the number on the first line that starts with key.
func field(text, key string, fallback int) int {
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(line, key); ok {
			if n, err := strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(rest), " kB")); err == nil {
				return n
			}
		}
	}
	return fallback
}
