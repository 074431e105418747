// The conformance suite: one table of small graphs, which every back end and kernel set runs.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "verify/conformance/cases.h"
#include "verify/conformance/check.h"

static const lap_case_list *const lists[] = {&lap_fused_cases, &lap_primitive_cases, &lap_quantized_cases};

size_t lap_case_count(void) {
    size_t count = 0;
    for (size_t i = 0; i < LAP_COUNT(lists); i++) count += lists[i]->count;
    return count;
}

lap_case lap_case_get(size_t index) {
    size_t list = 0;
    while (list + 1 < LAP_COUNT(lists) && index >= lists[list]->count) index -= lists[list++]->count;
    lap_case c = lists[list]->items[index];
    c.k = (int64_t)lap_round_up((size_t)c.k, lap_types[c.type].block_elements);
    return c;
}

static void append(lap_case_name *name, const char *word) {
    size_t length = strlen(name->text);
    snprintf(name->text + length, sizeof name->text - length, "%s%s", length ? " " : "", word);
}

static void append_number(lap_case_name *name, const char *label, int64_t number) {
    char word[32];
    snprintf(word, sizeof word, "%s=%" PRId64, label, number);
    if (number) append(name, word);
}

lap_case_name lap_case_print(size_t index) {
    static const char *const flags[] = {
        "view",     "unaligned", "large",    "exact",   "halves",    "f32_cache", "transposed", "mixed",
        "split",    "extreme",   "permuted", "stepped", "broadcast", "integers",  "ties",       "special",
        "by_token", "q8_cache",  "gelu",     "ring",    "unmasked",  "biased",    "rounded"};
    lap_case c = lap_case_get(index);
    lap_case_name name = {""};
    append(&name, c.name);
    if (c.shape.rank) append(&name, lap_shape_print(&c.shape).text);
    append_number(&name, "axis", c.axis);
    if (c.k) append(&name, lap_types[c.type].name);
    append_number(&name, "tokens", c.tokens);
    append_number(&name, "n", c.n);
    append_number(&name, "k", c.k);
    append_number(&name, "heads", c.heads);
    append_number(&name, "group", c.group);
    append_number(&name, "size", c.size);
    append_number(&name, "position", c.position);
    append_number(&name, "reach", c.sliding_window);
    append_number(&name, "page_size", c.page_size);
    for (size_t bit = 0; bit < LAP_COUNT(flags); bit++)
        if (c.flags >> bit & 1) append(&name, flags[bit]);
    return name;
}
