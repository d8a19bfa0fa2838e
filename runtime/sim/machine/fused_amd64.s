#include "textflag.h"

// func fuseWarp(d, a, b, c *lanes)
// The upper half of each lane is computed too, and means nothing.
TEXT ·fuseWarp(SB), NOSPLIT, $0-32
	MOVQ     d+0(FP), DI
	MOVQ     a+8(FP), AX
	MOVQ     b+16(FP), BX
	MOVQ     c+24(FP), CX
	VPCMPEQD Y3, Y3, Y3
	VPSRLD   $1, Y3, Y3 // the canonical NaN
	XORQ     SI, SI

next:
	VMOVUPS     (AX)(SI*1), Y0
	VMOVUPS     (CX)(SI*1), Y1
	VFMADD231PS (BX)(SI*1), Y0, Y1
	VCMPPS      $3, Y1, Y1, Y2 // unordered
	VBLENDVPS   Y2, Y3, Y1, Y1
	VMOVUPS     Y1, (DI)(SI*1)
	ADDQ        $32, SI
	CMPQ        SI, $256
	JNE         next
	VZEROUPPER
	RET
