#include "standin.h"

// Of the CUDA runtime's headers, which need a toolkit, nccl.h takes only these two types.
#define __CUDA_RUNTIME_H__
#define __CUDA_FP16_H__
typedef CUstream cudaStream_t;
typedef CUevent cudaEvent_t;
#include <nccl.h>
