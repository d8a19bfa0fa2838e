// Package cuda drives an NVIDIA GPU through the CUDA driver, in a build with the tag "cuda". It is the
// compiler's own, and not part of the users' API.
package cuda

// Local stands for the ordinal of the GPU that belongs to this process's rank on its machine.
const Local = -1
