#include "textflag.h"

// func callOnStack(f Function, args *Args, top uintptr)
//
// The callee follows the System V convention, so it preserves BX, BP and R14, which holds the
// goroutine. Go's wrapper around assembly clears X15 again.
TEXT ·callOnStack(SB), NOSPLIT, $0-24
	MOVQ f+0(FP), AX
	MOVQ args+8(FP), R10
	MOVQ top+16(FP), R11
	MOVQ 0(R10), DI
	MOVQ 8(R10), SI
	MOVQ 16(R10), DX
	MOVQ 24(R10), CX
	MOVQ 32(R10), R8
	MOVQ 40(R10), R9
	MOVQ SP, BX
	MOVQ R11, SP
	CALL AX
	MOVQ BX, SP
	RET
