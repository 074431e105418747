// Plans the kernel table, which has a case for every shader.
#include "runtime/plan.h"

#include <stdlib.h>

#include "verify/conformance/check.h"
#include "verify/conformance/fixture.h"

static lap_status cover_case(lap_plan *plan, lap_runtime *runtime, size_t index, lap_error *error) {
    lap_arena constants = {0};
    lap_fixture fixture = {.settings = lap_case_get(index), .index = index, .constants = &constants};
    fixture.settings.build(&fixture, &fixture.settings);
    lap_status status = lap_plan_cover(plan, runtime, &fixture.graph, true, error);
    free(fixture.fills.items);
    lap_arena_free(&constants);
    return status;
}

static lap_status fill(lap_plan *plan, const void *subject, lap_choice *choice, lap_error *error) {
    (void)subject;
    lap_runtime runtime = {0};
    lap_status status = lap_choice_start(choice, &runtime, error);
    for (size_t i = 0; status == LAP_OK && i < lap_case_count(); i++)
        status = cover_case(plan, &runtime, i, error);
    lap_plan_end(plan, &runtime, &(lap_fit){0}, 0);
    return status;
}

lap_status lap_plan_create_for_kernels(const lap_context_options *options, lap_plan **plan,
                                       lap_error *error) {
    return lap_plan_build(fill, NULL, options, plan, error);
}
