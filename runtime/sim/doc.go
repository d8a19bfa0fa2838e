// Package sim is a Hopper GPU in software. It executes PTX for sm_90a or sm_80 behind the same interface as the CUDA
// driver, and fails where the PTX manual or the driver's leaves the outcome undefined. It is the
// compiler's own, and not part of the users' API.
//
// Its semantics come from the manuals, and are checked against kernels that Triton compiled. They have
// not been compared with a GPU.
//
// # Streams
//
// Work is done as late as the rules allow: when the host waits for it or for work that follows it, or
// frees memory. An upload reads its source then. So a missing wait gives stale data, or a failure, every
// time. Captures follow CUDA's rules, and replays take a graph's branches in one order and then the other.
// The first failure ends all work, and every later wait returns it.
//
// # What fails
//
// A kernel's failure names the kernel, the line of PTX, the block and the thread. testdata/faults.txt has
// an example of each.
//
//   - An unknown instruction or modifier, or a register of the wrong type.
//   - An access that is misaligned, or outside its allocation, or in a freed one.
//   - A read or download of global memory, or a read of shared memory, that was never written. A register
//     or local memory that was never written is poison instead, as is a quotient by zero. Poison spreads
//     through arithmetic, and fails when it reaches an address, a guard or a store.
//   - Two accesses of shared memory, one of them a write, with no barrier between. That holds among the
//     lanes of a warp too, and for cp.async, TMA and wgmma, which last until their wait.
//   - A use of wgmma's registers while it is in flight, and a block that exits under a bulk copy.
//   - A missing wgmma.fence, a missing fence.proxy.async between an ordinary write and TMA or wgmma, and a
//     tensor map in global memory that was not acquired.
//   - A block that reads or writes global memory that another block of its grid wrote, unless it has used
//     an atomic, a volatile access or an acquire.
//   - An instruction that is .sync or .aligned, and that some of its threads miss.
//   - A deadlock, an endless loop, and a setmaxnreg for registers that no warp gives up.
//   - A launch or a tensor map beyond the driver's limits. Code for sm_80 is held to the 99 KB of shared memory
//     of the least card that loads it.
//
// # What it lets pass
//
// As in Triton's code, no proxy fence is needed after cp.async or mbarrier.init. One thread's arrival or
// fence counts for what its whole warp has done, and one warp's wgmma.wait_group for its warpgroup's reads.
// A mov may copy a register that is in flight, and the copy is then in flight too. Some combinations of
// types and modifiers that ptxas rejects are accepted.
//
// Races on global memory within a block are not looked for, nor are missing fences there. Shared memory
// remembers four readers of each byte, and global memory none. To make up for that, every other launch of
// a kernel runs its blocks and warps in reverse.
//
// # What it does not model
//
//   - Time, caches, banks, occupancy, and how many registers ptxas gives a kernel. Blocks do not wait for
//     one another, and an event's time is the host's.
//   - The tensor cores' internal rounding: wgmma and mma.sync sum in f32, in order of depth. They truncate tf32 operands.
//   - The error of .approx instructions and div.full, which give the true value, rounded.
//   - NaN payloads: arithmetic gives the canonical NaN.
//
// Clusters, sparse and integer products, mma.sync of other shapes, sums in f16, descriptors with a base offset, boxes narrower
// than their swizzle, im2col, bulk reductions, f64 arithmetic that does not round to nearest, textures and
// recursion are refused. To add an instruction, see the table in machine/instructions.go.
package sim
