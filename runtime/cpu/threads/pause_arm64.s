#include "textflag.h"

TEXT ·pause(SB), NOSPLIT, $0-0
	YIELD
	RET
