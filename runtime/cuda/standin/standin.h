#include <stdlib.h>
#include <cuda.h>

// cgo can write const in the signature of an exported function only through a name.
typedef const char const_char;
typedef const void *const_pointer;
typedef const cuuint32_t const_uint32;
typedef const cuuint64_t const_uint64;
