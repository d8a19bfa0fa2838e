package interp_test

import (
	"strings"
	"testing"
)

func TestFloatFunctions(t *testing.T) {
	check(t, `
		%x = input f32[6]            # 0.5 -1.5 -0 Inf -Inf NaN
		%neg = neg f32[6] %x         # -0.5 1.5 0 -Inf Inf NaN
		%abs = abs f32[6] %x         # 0.5 1.5 0 Inf Inf NaN
		%floor = floor f32[6] %x     # 0 -2 -0 Inf -Inf NaN
		%round = round f32[6] %x     # 0 -2 -0 Inf -Inf NaN
		%erf = erf f32[6] %x         # 0.5204998778 -0.9661051465 -0 1 -1 NaN
		%expm1 = expm1 f32[6] %x     # 0.6487212707 -0.7768698399 -0 Inf -1 NaN
		%sqrt = sqrt f32[6] %x       # 0.7071067812 NaN -0 Inf NaN NaN
		%rsqrt = rsqrt f32[6] %x     # 1.4142135624 NaN -Inf 0 NaN NaN
		%exp = exp f32[6] %x         # 1.6487212707 0.2231301601 1 Inf 0 NaN
		%log = log f32[6] %x         # -0.6931471806 NaN -Inf Inf NaN NaN
		%log1p = log1p f32[6] %x     # 0.4054651081 NaN -0 Inf NaN NaN
		%sin = sin f32[6] %x         # 0.4794255386 -0.9974949866 -0 NaN NaN NaN
		%cos = cos f32[6] %x         # 0.8775825619 0.0707372017 1 NaN NaN NaN
		%tanh = tanh f32[6] %x       # 0.4621171573 -0.9051482536 -0 1 -1 NaN
		%sigmoid = sigmoid f32[6] %x # 0.6224593312 0.1824255238 0.5 1 0 NaN
		%silu = silu f32[6] %x       # 0.3112296656 -0.2736382857 -0 Inf NaN NaN`)
}

func TestFloatArithmetic(t *testing.T) {
	check(t, `
		%x = input f32[6]               # 16777216 -2 0 NaN 1 3e38
		%y = input f32[6]               # 1 3 -0 0 NaN 3e38
		%add = add f32[6] %x %y         # 16777216 1 0 NaN NaN Inf
		%back = sub f32[6] %add %x      # 0 3 0 NaN NaN Inf
		%mul = mul f32[6] %x %y         # 16777216 -6 -0 NaN NaN Inf
		%div = div f32[6] %x %y         # 16777216 -0.6666666667 NaN NaN NaN 1
		%pow = pow f32[6] %x %y         # 16777216 -8 1 1 1 Inf
		%fmod = fmod f32[6] %x %y       # 0 -2 NaN NaN NaN 0
		%max = max f32[6] %x %y         # 16777216 3 0 NaN NaN 3e38
		%min = min f32[6] %x %y         # 1 -2 -0 NaN NaN 3e38
		%eq = eq bool[6] %x %y          # 0 0 1 0 0 1
		%lt = lt bool[6] %x %y          # 0 1 0 0 0 0
		%le = le bool[6] %x %y          # 0 1 1 0 0 1
		%where = where f32[6] %lt %x %y # 1 -2 -0 0 NaN 3e38
		%xor = xor bool[6] %le %eq      # 0 1 0 0 0 0
		%or = max bool[6] %lt %eq       # 0 1 1 0 0 1`)
}

func TestIntegersWrap(t *testing.T) {
	check(t, `
		%x = input i32[4]        # -2147483648 -7 5 2147483647
		%y = input i32[4]        # -1 2 0 33
		%neg = neg i32[4] %x     # -2147483648 7 -5 -2147483647
		%abs = abs i32[4] %x     # -2147483648 7 5 2147483647
		%add = add i32[4] %x %y  # 2147483647 -5 5 -2147483616
		%lt = lt bool[4] %add %y # 0 1 0 1
		%mul = mul i32[4] %x %y  # -2147483648 -14 0 2147483615
		%div = div i32[4] %x %y  # -2147483648 -3 0 65075262
		%shr = shr i32[4] %x %y  # 1 1073741822 5 1073741823
		%and = and i32[4] %x %y  # -2147483648 0 0 33
		%or = or i32[4] %x %y    # -1 -5 5 2147483647`)
	check(t, `
		%x = input i64[2]             # -9223372036854775808 9007199254740993
		%y = input i64[2]             # -1 64
		%sub = sub i64[2] %x %y       # -9223372036854775807 9007199254740929
		%div = div i64[2] %x %y       # -9223372036854775808 140737488355328
		%shr = shr i64[2] %x %y       # 1 9007199254740993
		%sum = sum i64[1] %x axes=[0] # -9214364837600034815`)
}

func TestCasts(t *testing.T) {
	check(t, `
		%x = input f32[6]      # -1.9 -0 3e9 Inf -1e30 NaN
		%0 = cast i32[6] %x    # -1 0 2147483647 2147483647 -2147483648 0
		%1 = cast i64[6] %x    # -1 0 3000000000 9223372036854775807 -9223372036854775808 0
		%2 = cast bool[6] %x   # 1 0 1 1 1 1
		%3 = cast f32[6] %2    # 1 0 1 1 1 1
		%n = input i64[3]      # 4294967296 -1 1152921573326323713
		%4 = cast i32[3] %n    # 0 -1 1
		%5 = cast bool[3] %n   # 1 1 1
		%6 = cast i64[3] %4    # 0 -1 1
		%once = cast f32[3] %n # 4294967296 -1 1152921642045800448`)
}

func TestEveryOperationRoundsToItsDType(t *testing.T) {
	check(t, `
		%x = input f64[5]              # 1.0009765625 1.01171875 65520 1e-7 NaN
		%b = cast bf16[5] %x           # 1 1.015625 65536 1.0011718e-07 NaN
		%h = cast f16[5] %x            # 1.0009765625 1.01171875 Inf 1.1920929e-07 NaN
		%i = cast i32[5] %h            # 1 1 2147483647 0 0
		%square = mul f16[5] %h %h     # 1.001953125 1.0234375 Inf 0 NaN
		%order = input bf16[1,3]       # 256 1 1
		%sums = cumsum bf16[1,3] %order # 256 256 258
		%ones = const bf16[3,1] value=1
		%dot = matmul bf16[1,1] %order %ones # 258
		%y = input f64[2]              # 16777216 1e300
		%z = input f64[2]              # 0.1 1e300
		%add = add f64[2] %y %z        # 16777216.1 2e300`)
}

func TestRunningSums(t *testing.T) {
	check(t, `
		%x = input f32[2,3]     # 1e8 1 -1e8 2 NaN -3
		%0 = cumsum f32[2,3] %x # 1e8 1e8 1 2 NaN NaN
		%n = input i32[1,3]     # 2147483647 1 -2
		%1 = cumsum i32[1,3] %n # 2147483647 -2147483648 2147483646
		%e = const f32[2,0] value=1
		%2 = cumsum f32[2,0] %e #`)
}

func TestReductions(t *testing.T) {
	check(t, `
		%x = input f32[2,3]                     # 1e8 1 -1e8 2 NaN -3
		%0 = sum f32[2,1] %x axes=[1]           # 1 NaN
		%1 = reduce_max f32[1,3] %x axes=[0]    # 1e8 NaN -3
		%2 = reduce_min f32[2,1] %x axes=[1]    # -1e8 NaN
		%i = iota i64[2,2,2]                    # 0 1 2 3 4 5 6 7
		%3 = sum i64[1,2,1] %i axes=[0,2]       # 10 18
		%b = input bool[3,2]                    # 0 0 0 1 1 1
		%any = reduce_max bool[3,1] %b axes=[1] # 0 1 1
		%all = reduce_min bool[3,1] %b axes=[1] # 0 0 1`)
	check(t, `
		%x = const f32[0]
		%i = const i32[0]
		%0 = sum f32[1] %x axes=[0]        # 0
		%1 = reduce_max f32[1] %x axes=[0] # -Inf
		%2 = reduce_min f32[1] %x axes=[0] # Inf
		%3 = reduce_max i32[1] %i axes=[0] # -2147483648
		%4 = reduce_min i32[1] %i axes=[0] # 2147483647`)
}

func TestNormalisations(t *testing.T) {
	check(t, `
		%x = input f32[3,2]                        # 1e30 1e30 0 -Inf 1 0
		%0 = softmax f32[3,2] %x axes=[1]          # 0.5 0.5 1 0 0.7310585786 0.2689414214
		%1 = log_softmax f32[3,2] %x axes=[1]      # -0.6931471806 -0.6931471806 0 -Inf -0.3132616875 -1.3132616875
		%t = input i64[3]                          # 0 -100 1
		%2 = cross_entropy f32[3] %x %t index=-100 # 0.6931471806 0 1.3132616875
		%y = input f32[2,2]                        # 1 0 -3 0
		%eps = const f32[] value=11
		%3 = rms_norm f32[2,2] %y %eps axes=[0]    # 0.25 0 -0.75 0`)
}

func TestMovement(t *testing.T) {
	check(t, `
		%x = input i32[2,3]                             # 0 1 2 3 4 5
		%t = view i32[3,2] %x strides=[-1,3] offset=2   # 2 5 1 4 0 3
		%tt = view i32[2,2] %t strides=[0,1] offset=1   # 5 1 5 1
		%0 = update i32[2,3] %x %tt strides=[3,2]       # 5 1 1 5 4 1
		%none = view i32[2,0] %x strides=[3,1] offset=3 #
		%1 = concat i32[2,5] %x %none %tt index=1       # 0 1 2 5 1 3 4 5 5 1
		%2 = concat i32[5,2] %t %tt                     # 2 5 1 4 0 3 5 1 5 1
		%3 = detach i32[2,3] %x                         # 0 1 2 3 4 5`)
}

func TestIndexing(t *testing.T) {
	check(t, `
		%table = input f32[3,2]                       # 1 2 3 4 5 6
		%index = input i64[4]                         # 1 -5 9223372036854775807 1
		%rows = gather f32[4,2] %table %index         # 3 4 1 2 5 6 3 4
		%0 = scatter_add f32[3,2] %table %index %rows # 2 4 9 12 10 12
		%empty = const f32[0,2]
		%1 = gather f32[4,2] %empty %index            # 0 0 0 0 0 0 0 0
		%2 = scatter_add f32[0,2] %empty %index %rows #
		%keys = input f32[2,4]                        # NaN Inf NaN -1 0 -0 0 -Inf
		%3 = argsort i64[2,4] %keys                   # 3 1 0 2 3 0 1 2
		%ids = input i32[1,3]                         # 1 -1 1
		%4 = argsort i64[1,3] %ids                    # 1 0 2`)
}

func TestProducts(t *testing.T) {
	check(t, `
		%x = input f32[2,1,3]            # 1e8 1 -1e8 0 1 2
		%y = input f32[2,3,2]            # 1 0 1 2 1 0 NaN 1 2 3 4 5
		%0 = matmul f32[2,1,2] %x %y     # 1 2 NaN 13
		%thin = const f32[2,0]
		%flat = const f32[0,1]
		%1 = matmul f32[2,1] %thin %flat # 0 0`)
	check(t, `
		%x = input f32[4,2]                         # 1 2 3 4 5 6 NaN NaN
		%w = input f32[3,2,1]                       # 1 10 NaN NaN 100 1000
		%counts = input i64[3]                      # 1 -4 2
		%y = grouped_matmul f32[4,1] %x %w %counts  # 21 4300 6500 0
		%0 = grouped_outer f32[3,2,1] %x %y %counts # 21 42 0 0 45400 56200
		%huge = const i64[3] value=9223372036854775807
		%1 = grouped_matmul f32[4,1] %x %w %huge    # 21 43 65 NaN`)
}

// Four heads share two of keys. The second query sees nothing, and the third key is hidden.
const attentionOperands = `
	%q = input f32[1,2,4,1] # 0 1 0 -1e30 NaN NaN NaN NaN
	%k = input f32[1,3,2,1] # 0 1 2 2 NaN NaN
	%v = input f32[1,3,2,1] # 0 10 1 20 NaN NaN
	%scale = const f32[] value=0.5
	%rows = input bool[2,3] # 1 1 0 0 0 0
	%mask = view bool[1,4,2,3] %rows strides=[0,0,3,1]`

func TestAttention(t *testing.T) {
	check(t, attentionOperands+`
		%all = attention %q %k %v %scale %mask
		%out = result f32[1,2,4,1] %all          # 0.5 0.7310585786 15 10 0 0 0 0
		%lse = result f32[1,4,2] %all index=1    # 0.6931471806 -Inf 1.3132616875 -Inf 0.6931471806 -Inf -5e29 -Inf
		%dout = input f32[1,2,4,1]               # 4 0 0 1 NaN NaN NaN NaN
		%grads = attention_grad %q %k %v %scale %mask %out %lse %dout
		%dq = result f32[1,2,4,1] %grads         # 1 0 0 0 0 0 0 0
		%dk = result f32[1,3,2,1] %grads index=1 # 0 0 0 0 0 0
		%dv = result f32[1,3,2,1] %grads index=2 # 2 1 2 0 0 0`)
}

func TestAttentionInOtherDTypes(t *testing.T) {
	for dtype, wide := range map[string]string{"f16": "f32", "bf16": "f32", "f64": "f64"} {
		check(t, strings.NewReplacer("T[", dtype+"[", "W[", wide+"[").Replace(`
			%q = input T[1,1,1,1] # 0
			%k = input T[1,2,1,1] # 1 3
			%v = input T[1,2,1,1] # 1 2
			%scale = const W[] value=1
			%mask = const bool[1,1,1,2] value=1
			%all = attention %q %k %v %scale %mask
			%out = result T[1,1,1,1] %all         # 1.5
			%lse = result f32[1,1,1] %all index=1 # 0.6931471806
			%grads = attention_grad %q %k %v %scale %mask %out %lse %out
			%dq = result T[1,1,1,1] %grads        # 0.75`))
	}
}

func TestAttentionWithChangedScores(t *testing.T) {
	check(t, attentionOperands+`
		%byHead = input f32[4,3]              # 0 -Inf NaN -Inf 0 NaN -Inf -Inf NaN 0 NaN 0
		%bias = view f32[1,4,2,3] %byHead strides=[0,3,0,1]
		%all = attention %q %k %v %scale %mask %bias {
			%score = input f32[1,4,2,3]
			%bias = input f32[1,4,2,3] index=1
			%changed = add f32[1,4,2,3] %score %bias
			%slope = const f32[1,4,2,3] value=1
			output %changed
			output %slope
		}
		%out = result f32[1,2,4,1] %all       # 0 1 0 NaN 0 0 0 0
		%lse = result f32[1,4,2] %all index=1 # 0 -Inf 1 -Inf -Inf -Inf NaN -Inf`)
}
