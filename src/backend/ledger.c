#include "backend/ledger.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/stash.h"
#include "base/text.h"

enum { FORMAT = 1 };

uint64_t lap_kernel_key(const char *kernel) {
    return lap_hash_text(LAP_HASH_START, kernel);
}

static lap_entry *find(const lap_ledger *ledger, uint64_t key, bool right) {
    for (size_t i = 0; i < ledger->entries.count; i++) {
        lap_entry *entry = &ledger->entries.items[i];
        if (entry->key == key && (entry->standing == LAP_RIGHT) == right) return entry;
    }
    return NULL;
}

static bool enter(lap_ledger *ledger, uint64_t key, const char *kernel, uint32_t standing, int64_t reach) {
    lap_entry *known = find(ledger, key, standing == LAP_RIGHT), entry = {key, reach, standing, ""};
    if (known) known->reach = LAP_MAX(known->reach, reach);
    if (known) return true;
    snprintf(entry.kernel, sizeof entry.kernel, "%.*s", LAP_KERNEL_NAME_BYTES - 1, kernel);
    if (!LAP_PUSH(&ledger->entries, entry)) return false;
    ledger->faults += standing != LAP_RIGHT;
    return true;
}

static void merge_file(lap_ledger *ledger) {
    lap_bytes stored;
    lap_stash_read(ledger->path, &stored);
    const lap_entry *entries = (const lap_entry *)(void *)stored.items;
    for (size_t i = 0; i < stored.count / sizeof *entries; i++)
        if (entries[i].standing < LAP_CRASHED)
            enter(ledger, entries[i].key, entries[i].kernel, entries[i].standing, entries[i].reach);
    free(stored.items);
}

// In a copy, since what others have set aside must not change under programs that are compiled already.
void lap_ledger_save(lap_ledger *ledger) {
    lap_ledger all = {.path = ledger->path};
    if (!all.path) return;
    merge_file(&all);
    for (size_t i = 0; i < ledger->entries.count; i++) {
        const lap_entry *entry = &ledger->entries.items[i];
        if (entry->standing != LAP_CRASHED)
            enter(&all, entry->key, entry->kernel, entry->standing, entry->reach);
    }
    lap_stash_write(all.path, all.entries.items, all.entries.count * sizeof(lap_entry));
    lap_ledger_close(&all);
}

static void bar_crashed(lap_ledger *ledger) {
    lap_crashes crashes;
    lap_crashes_read(ledger->crashes_path, &crashes);
    for (const lap_crash *crash = crashes.items; crash < crashes.items + crashes.count; crash++)
        enter(ledger, lap_kernel_key(crash->kernel), crash->kernel, LAP_CRASHED, 0);
}

void lap_ledger_open(lap_ledger *ledger, const char *folder, uint64_t identity) {
    uint64_t key[] = {FORMAT, identity};
    ledger->checks = true;
    ledger->path = lap_stash_path(&ledger->arena, folder, "verdicts", key, sizeof key);
    ledger->crashes_path = ledger->path ? lap_arena_format(&ledger->arena, "%s.crashes", ledger->path) : NULL;
    const char *home = ledger->path ? lap_path_folder(&ledger->arena, ledger->path) : NULL;
    if (home) (void)lap_folder_create(home, NULL);
    merge_file(ledger);
    bar_crashed(ledger);
}

void lap_ledger_close(lap_ledger *ledger) {
    free(ledger->entries.items);
    lap_arena_free(&ledger->arena);
    *ledger = (lap_ledger){0};
}

bool lap_ledger_bars(const lap_ledger *ledger, lap_variant variant) {
    return find(ledger, variant.family, false) || find(ledger, lap_kernel_key(variant.kernel), false);
}

bool lap_ledger_trusts(const lap_ledger *ledger, lap_variant variant, int64_t reach) {
    const lap_entry *entry = find(ledger, variant.exact, true);
    return entry && entry->reach >= reach;
}

void lap_ledger_trust(lap_ledger *ledger, lap_variant variant, int64_t reach) {
    enter(ledger, variant.exact, variant.kernel, LAP_RIGHT, reach);
}

bool lap_ledger_bar(lap_ledger *ledger, lap_variant variant, lap_standing why) {
    if (!ledger || !enter(ledger, variant.family, variant.kernel, why, 0)) return false;
    lap_ledger_save(ledger);
    return true;
}

static bool is_first_fault_of_kernel(const lap_ledger *ledger, const lap_entry *entry) {
    for (const lap_entry *other = ledger->entries.items; other < entry; other++)
        if (other->standing != LAP_RIGHT && strcmp(other->kernel, entry->kernel) == 0) return false;
    return entry->standing != LAP_RIGHT;
}

lap_ledger_text lap_ledger_print(const lap_ledger *ledger) {
    static const char *const words[] = {
        [LAP_WRONG] = "wrong", [LAP_UNCOMPILED] = "does not compile", [LAP_CRASHED] = "crashed"};
    lap_ledger_text out = {""};
    for (size_t i = 0; i < ledger->entries.count; i++) {
        const lap_entry *entry = &ledger->entries.items[i];
        if (is_first_fault_of_kernel(ledger, entry))
            LAP_APPEND(out.text, "%s%s (%s)", *out.text ? ", " : "", entry->kernel, words[entry->standing]);
    }
    return out;
}
