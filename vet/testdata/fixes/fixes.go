package fixes // want package:"outlines"

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

func next() int { return 1 }

var _ = gocompile.Compile(func(x, ids *tensor.Tensor, value int) {
	counts := ids.Bincount(4)
	pieces := x.Split(counts.Ints()) // want `pass the tensor itself to SplitBy`
	loss := tensor.Cat(0, pieces...).Sum()
	slog.Info("step", "loss", loss) // want `log it in gocompile.Observe`

	fmt.Fprintf(os.Stderr, "%d %.2f\n", value, loss.Exp().Item()) // want `log it in gocompile.Observe`

	fmt.Println(loss, counts) // want `formatting a tensor`
	fmt.Println(loss, next()) // want `formatting a tensor`
	report(loss)
})
