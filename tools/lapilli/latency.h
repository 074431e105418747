// `lapilli bench` for a program that is no language model.
#ifndef LAP_CLI_LATENCY_H
#define LAP_CLI_LATENCY_H

#include "invocation.h"

// Times the invocation's method, and prints the result. Loading began at `start`.
lap_status lap_bench_program(lap_invocation *invocation, double start, lap_error *error);

#endif
