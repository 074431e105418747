// 64-bit Arm with the dot product instructions.
#ifdef __aarch64__

#define INTEGERS lap_integers_dotprod

#include "backend/cpu/microkernels/dotprod.h"

#include "backend/cpu/microkernels/integer_table.h"

#endif
