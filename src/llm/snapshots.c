#include "llm/snapshots.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

#define MOST_BYTES (64 * LAP_MIB)

void lap_snapshots_plan(lap_snapshots *snapshots, const lap_state_parts *parts) {
    snapshots->bytes = snapshots->capacity = 0;
    for (size_t i = 0; i < parts->list.count; i++)
        if (!lap_part_is_cache(&parts->list.items[i])) snapshots->bytes += parts->list.items[i].storage.bytes;
    // Eviction needs one besides the pinned.
    if (snapshots->bytes && snapshots->bytes <= MOST_BYTES / 2)
        snapshots->capacity = LAP_MIN(MOST_BYTES / snapshots->bytes, (size_t)LAP_MAX_SNAPSHOTS);
}

void lap_snapshots_drop_after(lap_snapshots *snapshots, int32_t position) {
    while (snapshots->count && snapshots->items[snapshots->count - 1].position > position)
        free(snapshots->items[--snapshots->count].data);
}

int32_t lap_snapshots_nearest(const lap_snapshots *snapshots, int32_t position) {
    for (size_t i = snapshots->count; i-- > 0;)
        if (snapshots->items[i].position <= position) return snapshots->items[i].position;
    return 0;
}

// The one whose loss leaves the smallest gap for its age. So the gaps grow with the distance from `now`, and
// what a rewind computes again stays in proportion to what it forgets.
static size_t least_missed(const lap_snapshots *snapshots, int32_t now) {
    size_t least = 0;
    double lowest = INFINITY;
    for (size_t i = 0; i < snapshots->count; i++) {
        const int32_t before = i ? snapshots->items[i - 1].position : 0;
        const int32_t after = i + 1 < snapshots->count ? snapshots->items[i + 1].position : now;
        const double loss = (double)(after - before) / (now - after + LAP_SNAPSHOT_SPACING);
        if (loss < lowest && snapshots->items[i].position != snapshots->pinned) least = i, lowest = loss;
    }
    return least;
}

char *lap_snapshots_add(lap_snapshots *snapshots, int32_t position) {
    char *data = NULL;
    if (snapshots->count < snapshots->capacity) {
        data = malloc(snapshots->bytes);
    } else if (snapshots->count) {
        const size_t evicted = least_missed(snapshots, position);
        lap_recurrent_snapshot *place = &snapshots->items[evicted];
        data = place->data;
        memmove(place, place + 1, (--snapshots->count - evicted) * sizeof *place);
    }
    if (data) snapshots->items[snapshots->count++] = (lap_recurrent_snapshot){position, data};
    return data;
}

static lap_status copy(char *data, const lap_state_parts *parts, lap_direction direction, lap_error *error) {
    for (size_t i = 0; i < parts->list.count; i++) {
        const lap_state_part *part = &parts->list.items[i];
        if (lap_part_is_cache(part)) continue;
        const lap_extent whole = {&part->storage, 0, part->storage.bytes};
        LAP_TRY(part->backend->methods->transfer(part->backend, whole, data, direction, error));
        data += whole.bytes;
    }
    return LAP_OK;
}

lap_status lap_snapshots_take(lap_snapshots *snapshots, const lap_state_parts *parts, int32_t position,
                              lap_error *error) {
    char *data =
        lap_snapshots_nearest(snapshots, position) < position ? lap_snapshots_add(snapshots, position) : NULL;
    const lap_status status = data ? copy(data, parts, LAP_TO_HOST, error) : LAP_OK;
    if (status != LAP_OK) lap_snapshots_drop_after(snapshots, position - 1);
    return status;
}

lap_status lap_snapshots_restore(const lap_snapshots *snapshots, const lap_state_parts *parts,
                                 lap_error *error) {
    return copy(snapshots->items[snapshots->count - 1].data, parts, LAP_TO_DEVICE, error);
}
