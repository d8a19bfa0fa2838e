package decoder

import (
	"github.com/gocompile/gocompile/nn/float8"
)

// UseFloat8 makes the linear layers inside the blocks multiply in float8, experts included, as
// [float8.Convert] does. The routers, the gates of the delta rule and the output projection stay as they are.
func (m *Model) UseFloat8(scaling float8.Scaling) *float8.Layers {
	return float8.Convert(m, float8.Config{Scaling: scaling, Filter: func(name string) bool {
		return name != headName && !m.has(name, exact)
	}})
}
