#include "verify/stepped_run.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "check/codes.h"
#include "graph/positions.h"
#include "os/memory.h"

lap_backend *lap_stepped_backend(const lap_stepped_run *run, const lap_group *group) {
    const lap_program *program = run->program;
    return program->schedule.placements[group->main - program->graph.nodes.items].backend;
}

static void join_states(lap_stepped_run *run) {
    lap_storage *const *storages = run->program->graph.storages.items;
    for (size_t id = 0; id < run->range_count; id++) {
        size_t first = storages[id]->kind == LAP_STATE ? 0 : id;
        while (first < id && !lap_storage_is_same(storages[first], storages[id])) first++;
        run->range_ids[id] = first;
    }
}

static lap_status note_live_ranges(lap_stepped_run *run, size_t index, lap_error *error) {
    const lap_group *group = &run->groups[index];

    lap_operands operands = lap_group_operands(group);
    bool from_floats = false;
    for (size_t i = 0; i < operands.count; i++) {
        const lap_value *x = operands.values[i];
        const lap_storage *storage = x->storage;
        lap_live_range *range = lap_stepped_range_of(run, storage);
        bool is_output = i >= operands.input_count, is_state = storage->kind == LAP_STATE;
        if (storage->kind == LAP_CONSTANT) continue;
        if (!range->storage)
            *range = (lap_live_range){storage, lap_stepped_backend(run, group), x->type,
                                      .born = is_state || storage->is_input ? 0 : index + 1};
        range->dies = is_state || storage->is_output ? SIZE_MAX : index + 1;
        if (is_output) range->from_floats |= from_floats;
        from_floats |= !lap_type_is_integer(x->type) || range->from_floats;
    }
    for (const lap_node *const *node = lap_group_nodes(group); *node; node++) {
        const lap_value *position = lap_position_input(*node);
        if (position && lap_stepped_range_of(run, position->storage)->from_floats)
            return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                            "the position in %s is computed from floats, so it cannot be kept in range",
                            (*node)->name);
    }
    return LAP_OK;
}

// Inputs and state are kept as they started and as the reference leaves them, and a group's operands as they
// were, should be and are.
static lap_status check_memory(const lap_stepped_run *run, lap_error *error) {
    uint64_t kept = 0, largest = 0, available = lap_available_memory();
    for (const lap_live_range *range = run->ranges; range < run->ranges + run->range_count; range++) {
        if (!range->storage) continue;
        kept += range->born ? 0 : range->storage->bytes;
        largest = LAP_MAX(largest, range->storage->bytes);
    }
    uint64_t needed = 2 * kept + 3 * largest;
    if (needed <= available) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_MEMORY,
                    "verifying needs %.0f MiB more for its copies of tensors, and %.0f MiB are free; a "
                    "shorter context needs less",
                    (double)needed / LAP_MIB, (double)available / LAP_MIB);
}

static lap_status keep_start(const lap_stepped_run *run, lap_live_range *range, lap_error *error) {
    const lap_storage *storage = range->storage;
    if (!storage || range->born) return LAP_OK;
    range->start = malloc(storage->bytes);
    return range->start ? lap_stepped_fetch(run, run->group_count, range, range->start, error)
                        : LAP_NO_MEMORY(error);
}

lap_status lap_stepped_open(lap_program *program, lap_stepped_run *run, lap_error *error) {
    const lap_schedule *schedule = &program->schedule;
    size_t count = program->graph.storages.count;
    *run = (lap_stepped_run){.program = program,
                             .ranges = calloc(count + 1, sizeof(lap_live_range)),
                             .range_ids = calloc(count + 1, sizeof(size_t))};
    if (!run->ranges || !run->range_ids) return LAP_NO_MEMORY(error);
    run->range_count = count;
    if (!schedule->partition_count) return LAP_OK;
    run->groups = schedule->partitions[0].groups;
    for (size_t p = 0; p < schedule->partition_count; p++)
        run->group_count += schedule->partitions[p].group_count;
    join_states(run);
    for (size_t i = 0; i < run->group_count; i++) LAP_TRY(note_live_ranges(run, i, error));
    LAP_TRY(check_memory(run, error));
    for (size_t id = 0; id < count; id++) LAP_TRY(keep_start(run, &run->ranges[id], error));
    return LAP_OK;
}

void lap_stepped_close(lap_stepped_run *run) {
    for (size_t id = 0; id < run->range_count; id++) free(run->ranges[id].start);
    free(run->ranges);
    free(run->range_ids);
}

lap_status lap_stepped_store(const lap_stepped_run *run, const lap_live_range *range, void *contents,
                             lap_error *error) {
    const lap_storage *storage = range->storage;
    if (storage->kind == LAP_STATE)
        return range->backend->methods->transfer(range->backend, (lap_extent){storage, 0, storage->bytes},
                                                 contents, LAP_TO_DEVICE, error);
    if (storage->is_input || storage->is_output)
        memcpy(run->program->host[storage->id], contents, storage->bytes);
    return LAP_OK;
}

// How many partitions lie wholly within the first `*done` groups, which becomes the number left over.
static size_t whole_partitions(const lap_stepped_run *run, size_t *done) {
    const lap_schedule *schedule = &run->program->schedule;
    size_t count = 0;
    while (count < schedule->partition_count && schedule->partitions[count].group_count <= *done)
        *done -= schedule->partitions[count++].group_count;
    return count;
}

lap_status lap_stepped_run_prefix(const lap_stepped_run *run, size_t done, lap_error *error) {
    for (const lap_live_range *range = run->ranges; range < run->ranges + run->range_count; range++)
        if (range->start) LAP_TRY(lap_stepped_store(run, range, range->start, error));
    size_t whole = whole_partitions(run, &done);
    LAP_TRY(lap_program_run_partitions(run->program, whole, error));
    if (!done) return LAP_OK;

    lap_partition cut = run->program->schedule.partitions[whole];
    cut.group_count = done;
    cut.export_count = 0;
    cut.is_probe = true;
    cut.whole = &run->program->schedule.partitions[whole];
    lap_executable *executable;
    LAP_TRY(cut.backend->methods->prepare(cut.backend, &cut, &executable, error));
    lap_status status = cut.backend->methods->run(cut.backend, executable, run->program->host, error);
    cut.backend->methods->release(cut.backend, executable);
    return status;
}

// Whether a partition that has run some of its groups still needs a temporary.
static bool holds(const lap_partition *partition, size_t done, const lap_storage *storage) {
    for (size_t i = 0; i < partition->export_count; i++)
        if (partition->exports[i] == storage) return true;
    for (; done < partition->group_count; done++) {
        lap_operands operands = lap_group_operands(&partition->groups[done]);
        for (size_t i = 0; i < operands.count; i++)
            if (operands.values[i]->storage == storage) return true;
    }
    return false;
}

// The CPU works in the host's memory where there is some.
lap_status lap_stepped_fetch(const lap_stepped_run *run, size_t done, const lap_live_range *range,
                             void *contents, lap_error *error) {
    const lap_storage *storage = range->storage;
    if (storage->kind == LAP_STATE)
        return range->backend->methods->transfer(range->backend, (lap_extent){storage, 0, storage->bytes},
                                                 contents, LAP_TO_HOST, error);
    const lap_partition *cut = run->program->schedule.partitions + whole_partitions(run, &done);
    const void *host = run->program->host[storage->id];
    if (host && !(done && !cut->backend->is_cpu && holds(cut, done, storage))) {
        memcpy(contents, host, storage->bytes);
        return LAP_OK;
    }
    size_t bytes = storage->codes ? storage->bytes / sizeof(float) : storage->bytes;
    lap_extent place = {NULL, cut->offsets[storage->id], bytes};
    LAP_TRY(cut->backend->methods->transfer(cut->backend, place, contents, LAP_TO_HOST, error));
    if (storage->codes) lap_decode_in_place(storage, contents);
    return LAP_OK;
}
