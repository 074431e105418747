// `lapilli bench` for a program that is no language model.
#ifndef LAP_CLI_LATENCY_H
#define LAP_CLI_LATENCY_H

#include "session.h"

// Times the session's method, and prints the result. Loading began at `start`.
lap_status lap_bench_program(lap_invocation *session, double start, lap_error *error);

#endif
