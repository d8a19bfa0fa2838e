package decoder_test

import _ "github.com/gocompile/gocompile/nn/families" // for this package's own tests too
