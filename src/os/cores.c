// Only counts are chosen, and no thread is pinned. The kernel moves a busy thread off a little core as soon
// as a big one is idle, and it knows, as we do not, which cores are hot, paused or taken by another app.
#include "os/cores.h"

#include <math.h>
#include <sched.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/text.h"
#include "os/sysctl.h"

#ifdef __APPLE__

int lap_allowed_cores(void) {
    return (int)LAP_MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
}

// Level 0 is the performance cores. The others have about a third of their speed.
lap_thread_counts lap_choose_threads(int asked) {
    const int big = (int)lap_sysctl_number("hw.perflevel0.logicalcpu"), all = lap_allowed_cores();
    if (asked) return (lap_thread_counts){asked, asked, "as asked"};
    return big && big < all ? (lap_thread_counts){big, big, "one for each performance core"}
                            : (lap_thread_counts){all, all, "one for each core"};
}

#else

#define CORE_FILE "/sys/devices/system/cpu/cpu%d/%s"
#define ALIKE (2.0 / 3) // no core is little while the slowest has this share of the fastest's speed
#define SMT_SHARE 0.6   // of its core's speed, for one of two hardware threads

typedef struct cores {
    int count;
    int ids[CPU_SETSIZE];
    double speeds[CPU_SETSIZE], slowest, fastest; // in any unit
} cores;

// The two numbers at the start of a file, with any one character between them. A missing one is -1.
typedef struct pair {
    double first, second;
} pair;

static pair read_pair(const char *format, ...) __attribute__((format(printf, 1, 2)));
static pair read_pair(const char *format, ...) {
    char path[128], line[64], *end, *last;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    FILE *file = fopen(path, "re");
    if (!file) return (pair){-1, -1};
    if (!fgets(line, sizeof line, file)) *line = '\0';
    fclose(file);
    double first = (double)strtoull(line, &end, 10);
    if (end == line || *line == '-') return (pair){-1, -1};
    const char *rest = end + (*end != '\0');
    double second = (double)strtoull(rest, &last, 10);
    return (pair){first, last == rest ? -1 : second};
}

static cpu_set_t allowed_set(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return allowed;
    CPU_ZERO(&allowed); // the machine has more cores than a set holds, or a sandbox hides the mask
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    for (int id = 0; id < LAP_MIN(LAP_MAX(online, 1), CPU_SETSIZE); id++) CPU_SET(id, &allowed);
    return allowed;
}

int lap_allowed_cores(void) {
    cpu_set_t allowed = allowed_set();
    return CPU_COUNT(&allowed);
}

// The scheduler's own measure. Most x86 kernels give every core the same.
static double capacity_of(int id) {
    return read_pair(CORE_FILE, id, "cpu_capacity").first;
}

// A core that is clocked lower also does less in a cycle, and the square stands in for that.
static double speed_by_frequency(int id) {
    double frequency = read_pair(CORE_FILE, id, "cpufreq/cpuinfo_max_freq").first;
    if (frequency <= 0) return 0;
    bool has_sibling = read_pair(CORE_FILE, id, "topology/thread_siblings_list").second >= 0;
    return frequency * frequency * (has_sibling ? SMT_SHARE : 1);
}

// True if the measure is known for every core, and tells some apart.
static bool rank(cores *c, double (*speed_of)(int id)) {
    c->slowest = INFINITY;
    c->fastest = 0;
    for (int i = 0; i < c->count; i++) {
        c->speeds[i] = speed_of(c->ids[i]);
        if (c->speeds[i] <= 0) return false;
        c->slowest = fmin(c->slowest, c->speeds[i]);
        c->fastest = fmax(c->fastest, c->speeds[i]);
    }
    return c->slowest < c->fastest;
}

// A core is big if its speed is nearer, as a ratio, to the fastest's than to the slowest's.
//
// A job ends with its slowest thread. So little cores compute only if all cores at the pace of the slowest
// still beat the big ones at the pace of theirs. They add nothing to what two big cores can read from memory.
static lap_thread_counts weigh_little_cores(const cores *c, const char *measure) {
    int big = 0;
    double slowest_big = c->fastest;
    for (int i = 0; i < c->count; i++) {
        if (c->speeds[i] * c->speeds[i] < c->slowest * c->fastest) continue;
        big++;
        slowest_big = fmin(slowest_big, c->speeds[i]);
    }
    bool little_help = c->count * c->slowest > big * slowest_big;
    lap_thread_counts counts = {.compute_bound = little_help ? c->count : big};
    counts.memory_bound = big > 1 ? big : counts.compute_bound;
    LAP_APPEND(counts.reason, "by %s, %d of %d cores %s big, and the little ones %s", measure, big, c->count,
               big > 1 ? "are" : "is",
               !little_help ? "would slow the work"
               : big > 1    ? "help only in prefill"
                            : "help");
    return counts;
}

static lap_thread_counts suit_cores(void) {
    cores c = {0};
    cpu_set_t allowed = allowed_set();
    for (int id = 0; id < CPU_SETSIZE; id++)
        if (CPU_ISSET(id, &allowed) && read_pair(CORE_FILE, id, "online").first != 0) c.ids[c.count++] = id;
    const char *measure = rank(&c, capacity_of)          ? "capacity"
                          : rank(&c, speed_by_frequency) ? "frequency"
                                                         : NULL;
    if (measure && c.slowest < ALIKE * c.fastest) return weigh_little_cores(&c, measure);
    return (lap_thread_counts){LAP_MAX(c.count, 1), LAP_MAX(c.count, 1), "one for each core"};
}

// A container's share of CPU time, in cores. Once its threads have spent that, the kernel stops them all.
static double quota_in_cores(void) {
    pair limit = read_pair("/sys/fs/cgroup/cpu.max");
    if (limit.first <= 0)
        limit = (pair){read_pair("/sys/fs/cgroup/cpu/cpu.cfs_quota_us").first,
                       read_pair("/sys/fs/cgroup/cpu/cpu.cfs_period_us").first};
    return limit.first > 0 && limit.second > 0 ? ceil(limit.first / limit.second) : INFINITY;
}

lap_thread_counts lap_choose_threads(int asked) {
    if (asked) return (lap_thread_counts){asked, asked, "as asked"};
    lap_thread_counts counts = suit_cores();
    double quota = quota_in_cores();
    if (quota >= counts.compute_bound) return counts;
    return (lap_thread_counts){(int)quota, LAP_MIN((int)quota, counts.memory_bound),
                               "the container's CPU quota"};
}

#endif
