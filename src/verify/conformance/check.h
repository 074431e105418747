// Runs the conformance suite on a back end, and compares its results with the CPU reference's.
#ifndef LAP_VERIFY_CONFORMANCE_CHECK_H
#define LAP_VERIFY_CONFORMANCE_CHECK_H

#include "runtime/runtime.h"

typedef struct lap_checker {
    lap_runtime subject, reference;
    lap_arena constants; // of every case so far, since back ends know constants by their address
} lap_checker;

// Nodes never leave a GPU, whatever the options say. Those that an accelerator declines run on the reference,
// so that the others of their case are still checked.
lap_status lap_checker_open(const lap_context_options *options, lap_checker *checker, lap_error *error);
void lap_checker_close(lap_checker *checker);

typedef struct lap_case_name {
    char text[160];
} lap_case_name;

size_t lap_case_count(void);
lap_case_name lap_case_print(size_t index);

enum { LAP_MAX_CASE_KERNELS = 16 };

typedef struct lap_case_result {
    bool passed;
    bool declined;      // an accelerator left some node, and did no wrong with the others; this is no pass
    char reason[256];   // for that
    double error;       // the L2 norm of the differences over that of the reference, for the worst output
    double worst;       // the largest difference over the reference's largest element, likewise
    double tolerance;   // for `error`; `worst` may be a few times more
    size_t overwritten; // guards, and other elements that should have been left alone
    const char *kernels[LAP_MAX_CASE_KERNELS]; // those that ran, each once; valid until the checker is closed
    size_t kernel_count;
} lap_case_result;

// A wrong answer is reported in `result`. Only a case that cannot be run is an error.
lap_status lap_check_case(lap_checker *checker, size_t index, lap_case_result *result, lap_error *error);

#endif
