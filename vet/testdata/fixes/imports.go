package fixes

import (
	"fmt"

	"github.com/gocompile/gocompile/tensor"
)

func report(loss *tensor.Tensor) {
	fmt.Println(loss.Item()) // want `Item needs`
}
