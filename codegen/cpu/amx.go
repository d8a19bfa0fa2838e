package cpu

import "github.com/gocompile/gocompile/codegen"

// AMX has eight tile registers, configured here as 16 rows of 16 words. Its one multiplication adds to a tile of
// f32 sums the product of a tile of A, [row][step], and one of B, [step][column], whose words are pairs of bf16.
// It takes denormal factors as zero and flushes denormal sums.
//
// Only the instructions that have a model (amx_model.go) are used.

const (
	amxSide    = 16
	amxRowSize = amxSide * f32Size

	// The tiles before these hold sums, two by two.
	firstTileOfA, firstTileOfB, amxTiles = 4, 6, 8
)

// The loads of a tile give the same result. The second hints that L1 need not keep it, which makes a microkernel
// whose factors lie in L2 about a fifth faster.
const loadTile, streamTile = "tileloadd64", "tileloaddt164"

// tiledPairs are pairs in whole tiles: A is always copied into rows, and K is padded with zeros.
var tiledPairs = func() *packing {
	p := *pairs
	p.stepUnit, p.suffix = amxSide, "_of_tiles"
	return &p
}()

// amx is the instructions themselves, and amxModel computes the same bits with vectors.
var amx, amxModel = newAMX(&tileSet{"_amx", configureTiles, issueToTiles}), newAMX(&tileSet{"_model", newModelTiles, issueToModel})

func newAMX(tiles *tileSet) *matrixUnit {
	return &matrixUnit{
		packing: tiledPairs, tile: tileShape{2 * amxSide, 2}, shortRows: amxSide, stepCost: 0.04,
		multiplyAdd: dotProducts.multiplyAdd, tiles: tiles,
	}
}

// tileSet is a way to perform AMX's instructions, which are named as LLVM's intrinsics are.
type tileSet struct {
	suffix string
	start  func(f *codegen.Func) (state value)
	issue  func(state value, instruction string, args ...value)
}

// configureTiles loads the configuration. That belongs to a thread, and a goroutine may change threads between
// any two calls of generated code, so each call loads it anew.
func configureTiles(f *codegen.Func) value {
	const palette, rowSizesAt, rowsAt = 1, 16, 48
	bytes := make([]int, 64)
	bytes[0] = palette
	for tile := range amxTiles {
		bytes[rowSizesAt+2*tile], bytes[rowsAt+tile] = amxRowSize, amxSide
	}
	configuration := f.Stack(codegen.I8, len(bytes))
	configuration.Store(f.Ints(codegen.I8, bytes))
	issueToTiles(configuration, "ldtilecfg", configuration)
	return configuration
}

func issueToTiles(state value, instruction string, args ...value) {
	state.Func().Intrinsic("llvm.x86."+instruction, codegen.Type{}, args...)
}

// tileRegisters are the tiles, ready for use. Their state may be passed to a helper.
type tileRegisters struct {
	*tileSet
	state value
}

// open makes the tiles ready, if there are any.
func (s *tileSet) open(f *codegen.Func) tileRegisters {
	if s == nil {
		return tileRegisters{}
	}
	return tileRegisters{s, s.start(f)}
}

func (t tileRegisters) number(tile int) value {
	return t.state.Func().Const(codegen.I8.Scalar(), float64(tile))
}

// move loads or stores the tile that begins at a row and a column of m.
func (t tileRegisters) move(instruction string, tile int, m gemmMatrix, row, column int) {
	corner := m.row(t.state.Func().Int(row)).Skip(column)
	t.issue(t.state, instruction, t.number(tile), corner.PointerTo(codegen.I8), m.stride.Times(f32Size))
}

// forSumTiles visits the tiles that hold the sums of a shape.
func forSumTiles(shape tileShape, visit func(tile, i, j int)) {
	for i := range shape.rows / amxSide {
		for j := range shape.vectors {
			visit(2*i+j, i, j)
		}
	}
}

func (t tileRegisters) clearSums(shape tileShape) {
	forSumTiles(shape, func(tile, _, _ int) { t.issue(t.state, "tilezero", t.number(tile)) })
}

func (t tileRegisters) loadSums(shape tileShape, from gemmMatrix) {
	forSumTiles(shape, func(tile, i, j int) { t.move(loadTile, tile, from, i*amxSide, j*amxSide) })
}

func (t tileRegisters) storeSums(shape tileShape, to gemmMatrix) {
	forSumTiles(shape, func(tile, i, j int) { t.move("tilestored64", tile, to, i*amxSide, j*amxSide) })
}

// multiply adds to the sums the 16 steps that begin at a step of a and b. A tile is loaded just before its first
// use, since tiles are not renamed, and a load waits for the last product that read its register.
func (t tileRegisters) multiply(shape tileShape, a, b gemmMatrix, step value, load string) {
	a.start, b.start = a.start.At(step), b.row(step)
	forSumTiles(shape, func(tile, i, j int) {
		if j == 0 {
			t.move(load, firstTileOfA+i, a, i*amxSide, 0)
		}
		if i == 0 {
			t.move(load, firstTileOfB+j, b, 0, j*amxSide)
		}
		t.multiplyLoaded(tile, i, j)
	})
}

func (t tileRegisters) multiplyLoaded(tile, i, j int) {
	t.issue(t.state, "tdpbf16ps", t.number(tile), t.number(firstTileOfA+i), t.number(firstTileOfB+j))
}
