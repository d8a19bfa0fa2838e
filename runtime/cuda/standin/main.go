// Standin is a libcuda.so.1 for tests, on machines with no GPU. It checks each call against the rules in
// the documentation of CUDA's driver API, and hands the work to the simulator. Its functions are declared
// twice, here and by NVIDIA's cuda.h, so the C compiler checks their signatures. A program that calls a
// function which is not here stops with the loader's error.
//
//	go build -tags cuda -buildmode=c-shared -o libcuda.so.1 ./runtime/cuda/standin
//
// A broken rule is told on stderr, and returns the error that the driver would. It is stricter than the
// driver where our runtime promises more: no default stream, and no copy of memory that is not pinned.
//
// GOCOMPILE_STANDIN describes the machine, as in "driver=12090,gpus=1,capability=90,memory=1073741824",
// which is the default. Kernels whose names start with GOCOMPILE_STANDIN_HANG never end, and those with
// GOCOMPILE_STANDIN_FAULT leave their context unusable.
//
// With the further tag nccl, and NVIDIA's nccl.h, the same file is also a libnccl.so.2: link that name to
// it. The setting "cut=N" then breaks the last rank's link at the Nth collective that it replays from a graph,
// and "stall=N" does so with no error.
package main

func main() {}
