#include "remote/cargo.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/file.h"
#include "os/overwrite.h"

enum { HASH_DIGITS = 64 };

char *lap_next_answer(char **text) {
    const char *mark = "lapilli:";
    char *answer = *text ? strstr(*text, mark) : NULL;
    if (!answer) return NULL;
    answer += strlen(mark);
    size_t length = strcspn(answer, "\r\n");
    *text = answer + length + (answer[length] != '\0');
    answer[length] = '\0';
    return answer;
}

// Gives each parcel's hash on one side, or "" if it is missing. Every system that we reach has sha256sum.
static lap_status hash_all(const lap_cargo *cargo, const lap_parcel *parcels, size_t count, bool far,
                           const char **hashes, lap_error *error) {
    lap_script_text script = {0};
    lap_bytes output;
    for (size_t i = 0; i < count; i++)
        lap_script_add(&script, "printf 'lapilli:'; (sha256sum <@) 2>/dev/null || echo\n",
                       far ? parcels[i].far : parcels[i].near);
    lap_status status = lap_link_ask(far ? cargo->link : &(lap_link){0}, &script, &output, error);
    char *rest = output.items;
    for (size_t i = 0; status == LAP_OK && i < count; i++) {
        const char *answer = lap_next_answer(&rest);
        hashes[i] =
            answer && strlen(answer) >= HASH_DIGITS ? lap_arena_text(cargo->arena, answer, HASH_DIGITS) : "";
        if (!hashes[i])
            status = LAP_NO_MEMORY(error);
        else if (!far && !hashes[i][0])
            status = LAP_FAIL(error, LAP_ERROR_IO, "cannot read %s with sha256sum", parcels[i].near);
    }
    free(output.items);
    return status;
}

static lap_status damaged(const lap_cargo *cargo, const char *path, lap_error *error) {
    return LAP_FAIL(error, LAP_ERROR_IO,
                    "the copy of %s came out different; check that %s has room and sha256sum, and that its "
                    "login prints nothing",
                    path, cargo->link->name);
}

static lap_status send_one(const lap_cargo *cargo, const lap_parcel *parcel, const char *hash,
                           lap_error *error) {
    const char *partial = lap_path_join(cargo->arena, cargo->job, "partial"),
               *folder = lap_path_folder(cargo->arena, parcel->far);
    if (!partial || !folder) return LAP_NO_MEMORY(error);
    fprintf(stderr, "copying %s to %s\n", lap_path_name(parcel->far), cargo->link->name);
    LAP_TRY(lap_link_push(cargo->link, parcel->near, partial, error));
    lap_script_text script = {0};
    lap_bytes output;
    lap_script_add(
        &script,
        "case $(sha256sum <@) in @*) mkdir -p @ && chmod 755 @ && mv -f @ @ && echo lapilli:whole;; esac\n",
        partial, hash, folder, partial, partial, parcel->far);
    lap_status status = lap_link_ask(cargo->link, &script, &output, error);
    if (status == LAP_OK && !lap_next_answer(&(char *){output.items}))
        status = damaged(cargo, parcel->near, error);
    free(output.items);
    return status;
}

lap_status lap_cargo_send(lap_cargo *cargo, lap_error *error) {
    const lap_parcel *parcels = cargo->parcels.items;
    size_t count = cargo->parcels.count;
    const char **ours = LAP_NEW(cargo->arena, const char *, count),
               **theirs = LAP_NEW(cargo->arena, const char *, count);
    if (!ours || !theirs) return LAP_NO_MEMORY(error);
    LAP_TRY(hash_all(cargo, parcels, count, false, ours, error));
    LAP_TRY(hash_all(cargo, parcels, count, true, theirs, error));
    for (size_t i = 0; i < count; i++)
        if (strcmp(ours[i], theirs[i]) != 0) LAP_TRY(send_one(cargo, &parcels[i], ours[i], error));
    return LAP_OK;
}

// As with any output, a link is followed. The draft lies beside the file, so that renaming is all that is
// left.
static lap_status plan_draft(const lap_cargo *cargo, const lap_parcel *file, size_t number,
                             const char **target, lap_parcel *draft, lap_error *error) {
    char *real = lap_path_is_file(file->near) ? realpath(file->near, NULL) : NULL;
    *target = lap_arena_string(cargo->arena, real ? real : file->near);
    free(real);
    const char *folder = *target ? lap_path_folder(cargo->arena, *target) : NULL;
    if (!folder) return LAP_NO_MEMORY(error);
    *draft = (lap_parcel){
        lap_arena_format(cargo->arena, "%s/.%s-%zu", folder, lap_path_name(cargo->job), number), file->far};
    return draft->near ? LAP_OK : LAP_NO_MEMORY(error);
}

static lap_status fetch(const lap_cargo *cargo, const lap_parcel *files, lap_parcel *drafts, size_t count,
                        lap_error *error) {
    const char **targets = LAP_NEW(cargo->arena, const char *, count),
               **ours = LAP_NEW(cargo->arena, const char *, count),
               **theirs = LAP_NEW(cargo->arena, const char *, count),
               **inputs = LAP_NEW(cargo->arena, const char *, cargo->parcels.count);
    if (!targets || !ours || !theirs || !inputs) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < cargo->parcels.count; i++) inputs[i] = cargo->parcels.items[i].near;
    for (size_t i = 0; i < count; i++) {
        LAP_TRY(plan_draft(cargo, &files[i], i, &targets[i], &drafts[i], error));
        LAP_TRY(lap_link_pull(cargo->link, drafts[i].far, drafts[i].near, error));
    }
    LAP_TRY(hash_all(cargo, drafts, count, false, ours, error));
    LAP_TRY(hash_all(cargo, drafts, count, true, theirs, error));
    for (size_t i = 0; i < count; i++) {
        if (strcmp(ours[i], theirs[i]) != 0) return damaged(cargo, files[i].near, error);
        LAP_TRY(lap_overwrite_check(files[i].near, lap_content_of(drafts[i].near), inputs,
                                    cargo->parcels.count, error));
    }
    for (size_t i = 0; i < count; i++)
        if (rename(drafts[i].near, targets[i]) != 0)
            return LAP_FAIL(error, LAP_ERROR_IO, "cannot write %s: %s", files[i].near, strerror(errno));
    return LAP_OK;
}

lap_status lap_cargo_fetch(lap_cargo *cargo, const lap_parcel *files, size_t count, lap_error *error) {
    lap_parcel *drafts = LAP_NEW(cargo->arena, lap_parcel, count);
    if (!drafts) return LAP_NO_MEMORY(error);
    lap_status status = fetch(cargo, files, drafts, count, error);
    for (size_t i = 0; status != LAP_OK && i < count && drafts[i].near; i++) unlink(drafts[i].near);
    return status;
}
