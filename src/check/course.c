#include "check/course.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/memory.h"

lap_backend *lap_course_backend(const lap_course *course, const lap_step *step) {
    const lap_program *program = course->program;
    return program->schedule.placements[step->node[LAP_ROLE_MAIN] - program->graph.nodes.items].backend;
}

static void join_states(lap_course *course) {
    lap_storage *const *storages = course->program->graph.storages.items;
    for (size_t id = 0; id < course->track_count; id++) {
        size_t first = storages[id]->kind == LAP_STATE ? 0 : id;
        while (first < id && !lap_storage_is_same(storages[first], storages[id])) first++;
        course->track_ids[id] = first;
    }
}

static lap_status follow_step(lap_course *course, size_t index, lap_error *error) {
    const lap_step *step = &course->steps[index];

    lap_operands operands = lap_step_operands(step);
    bool from_floats = false;
    for (size_t i = 0; i < operands.count; i++) {
        const lap_value *x = operands.values[i];
        const lap_storage *storage = x->storage;
        lap_track *track = lap_course_track(course, storage);
        bool is_output = i + 1 == operands.count, is_state = storage->kind == LAP_STATE;
        if (storage->kind == LAP_CONSTANT) continue;
        if (!track->storage)
            *track = (lap_track){storage, lap_course_backend(course, step), x->type,
                                 .born = is_state || storage->is_input ? 0 : index + 1};
        track->dies = is_state || storage->is_output ? SIZE_MAX : index + 1;
        if (is_output) track->from_floats |= from_floats;
        from_floats |= !lap_type_is_integer(x->type) || track->from_floats;
    }
    for (int role = 0; role < LAP_ROLE_COUNT; role++) {
        const lap_value *position = step->node[role] ? lap_position_input(step->node[role]) : NULL;
        if (position && lap_course_track(course, position->storage)->from_floats)
            return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                            "the position in %s is computed from floats, so it cannot be kept in range",
                            step->node[role]->name);
    }
    return LAP_OK;
}

// Inputs and state are kept as they started and as the reference leaves them, and a step's operands as they
// were, should be and are.
static lap_status check_room(const lap_course *course, lap_error *error) {
    uint64_t kept = 0, largest = 0, available = lap_available_memory();
    for (const lap_track *track = course->tracks; track < course->tracks + course->track_count; track++) {
        if (!track->storage) continue;
        kept += track->born ? 0 : track->storage->bytes;
        largest = LAP_MAX(largest, track->storage->bytes);
    }
    uint64_t needed = 2 * kept + 3 * largest;
    if (needed <= available) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_MEMORY,
                    "verifying needs %.0f MiB more for its copies of tensors, and %.0f MiB are free; a "
                    "shorter context needs less",
                    (double)needed / LAP_MIB, (double)available / LAP_MIB);
}

static lap_status keep_start(const lap_course *course, lap_track *track, lap_error *error) {
    const lap_storage *storage = track->storage;
    if (!storage || track->born) return LAP_OK;
    track->start = malloc(storage->bytes);
    return track->start ? lap_course_fetch(course, course->step_count, track, track->start, error)
                        : LAP_NO_MEMORY(error);
}

lap_status lap_course_open(lap_program *program, lap_course *course, lap_error *error) {
    const lap_schedule *schedule = &program->schedule;
    size_t count = program->graph.storages.count;
    *course = (lap_course){.program = program,
                           .tracks = calloc(count + 1, sizeof(lap_track)),
                           .track_ids = calloc(count + 1, sizeof(size_t))};
    if (!course->tracks || !course->track_ids) return LAP_NO_MEMORY(error);
    course->track_count = count;
    if (!schedule->partition_count) return LAP_OK;
    course->steps = schedule->partitions[0].steps;
    for (size_t p = 0; p < schedule->partition_count; p++)
        course->step_count += schedule->partitions[p].step_count;
    join_states(course);
    for (size_t i = 0; i < course->step_count; i++) LAP_TRY(follow_step(course, i, error));
    LAP_TRY(check_room(course, error));
    for (size_t id = 0; id < count; id++) LAP_TRY(keep_start(course, &course->tracks[id], error));
    return LAP_OK;
}

void lap_course_close(lap_course *course) {
    for (size_t id = 0; id < course->track_count; id++) free(course->tracks[id].start);
    free(course->tracks);
    free(course->track_ids);
}

lap_status lap_course_store(const lap_course *course, const lap_track *track, void *contents,
                            lap_error *error) {
    const lap_storage *storage = track->storage;
    if (storage->kind == LAP_STATE)
        return track->home->methods->transfer(track->home, (lap_extent){storage, 0, storage->bytes}, contents,
                                              LAP_TO_DEVICE, error);
    if (storage->is_input || storage->is_output)
        memcpy(course->program->host[storage->id], contents, storage->bytes);
    return LAP_OK;
}

// How many partitions lie wholly within the first `*steps`, which becomes the number left over.
static size_t whole_partitions(const lap_course *course, size_t *steps) {
    const lap_schedule *schedule = &course->program->schedule;
    size_t count = 0;
    while (count < schedule->partition_count && schedule->partitions[count].step_count <= *steps)
        *steps -= schedule->partitions[count++].step_count;
    return count;
}

lap_status lap_course_run(const lap_course *course, size_t steps, lap_error *error) {
    for (const lap_track *track = course->tracks; track < course->tracks + course->track_count; track++)
        if (track->start) LAP_TRY(lap_course_store(course, track, track->start, error));
    size_t whole = whole_partitions(course, &steps);
    LAP_TRY(lap_program_run_partitions(course->program, whole, error));
    if (!steps) return LAP_OK;

    lap_partition cut = course->program->schedule.partitions[whole];
    cut.step_count = steps;
    cut.export_count = 0;
    cut.is_probe = true;
    cut.whole = &course->program->schedule.partitions[whole];
    lap_executable *executable;
    LAP_TRY(cut.backend->methods->prepare(cut.backend, &cut, &executable, error));
    lap_status status = cut.backend->methods->run(cut.backend, executable, course->program->host, error);
    cut.backend->methods->release(cut.backend, executable);
    return status;
}

// Whether a partition that has run some of its steps still needs a temporary.
static bool holds(const lap_partition *partition, size_t steps, const lap_storage *storage) {
    for (size_t i = 0; i < partition->export_count; i++)
        if (partition->exports[i] == storage) return true;
    for (; steps < partition->step_count; steps++) {
        lap_operands operands = lap_step_operands(&partition->steps[steps]);
        for (size_t i = 0; i < operands.count; i++)
            if (operands.values[i]->storage == storage) return true;
    }
    return false;
}

// The CPU works in the host's memory where there is some.
lap_status lap_course_fetch(const lap_course *course, size_t steps, const lap_track *track, void *contents,
                            lap_error *error) {
    const lap_storage *storage = track->storage;
    if (storage->kind == LAP_STATE)
        return track->home->methods->transfer(track->home, (lap_extent){storage, 0, storage->bytes}, contents,
                                              LAP_TO_HOST, error);
    const lap_partition *cut = course->program->schedule.partitions + whole_partitions(course, &steps);
    const void *host = course->program->host[storage->id];
    if (host && !(steps && !lap_backend_is_cpu(cut->backend) && holds(cut, steps, storage))) {
        memcpy(contents, host, storage->bytes);
        return LAP_OK;
    }
    lap_extent place = {NULL, cut->offsets[storage->id], storage->bytes};
    return cut->backend->methods->transfer(cut->backend, place, contents, LAP_TO_HOST, error);
}
