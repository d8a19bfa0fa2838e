package hostmem

import (
	"testing"
	"testing/fstest"
)

func TestTheTightestBoundCounts(t *testing.T) {
	const machine, cgroup = "this machine", "this process's cgroup"
	for name, c := range map[string]struct {
		files map[string]string
		bytes int
		bound string
	}{
		"no limit": {map[string]string{"proc/self/cgroup": "0::/a\n", "sys/fs/cgroup/a/memory.max": "max\n"}, 9 << 20, machine},
		"a parent's limit": {map[string]string{
			"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": "max\n", "sys/fs/cgroup/a/memory.max": "5000\n",
			"sys/fs/cgroup/a/memory.current": "3000\n", "sys/fs/cgroup/a/memory.swap.max": "0\n",
			"sys/fs/cgroup/a/memory.stat": "anon 1000\ninactive_file 1500\nactive_file 500\n",
		}, 4000, cgroup},
		"version 1, in a container": {map[string]string{
			"proc/self/cgroup": "5:cpu,cpuacct:/x\n4:memory:/docker/x\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "4096\n",
		}, 4096 + 1<<20, cgroup},
		"version 1, no limit": {map[string]string{
			"proc/self/cgroup": "4:memory:/\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
		}, 9 << 20, machine},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal: 99999 kB\nMemAvailable:    8192 kB\nSwapFree: 1024 kB\n")}}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if bytes, bound := available(root); bytes != c.bytes || bound != c.bound {
			t.Errorf("%s: got %d from %s, want %d from %s", name, bytes, bound, c.bytes, c.bound)
		}
	}
}
