#include "remote/transfer.h"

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

// Gives each pair's hash on one side, or "" if it is missing. An older macOS has only shasum.
static lap_status hash_all(const lap_transfer *transfer, const lap_file_pair *pairs, size_t count,
                           bool remote, const char **hashes, lap_error *error) {
    lap_shell_script script = {0};
    lap_bytes output;
    for (size_t i = 0; i < count; i++)
        lap_shell_script_add(&script,
                             "printf 'lapilli:'; ({ sha256sum || shasum -a 256; } <@) 2>/dev/null || echo\n",
                             remote ? pairs[i].remote : pairs[i].local);
    lap_status status = lap_link_ask(remote ? transfer->link : &(lap_link){0}, &script, &output, error);
    char *rest = output.items;
    for (size_t i = 0; status == LAP_OK && i < count; i++) {
        const char *answer = lap_next_answer(&rest);
        hashes[i] = answer && strlen(answer) >= HASH_DIGITS
                        ? lap_arena_text(transfer->arena, answer, HASH_DIGITS)
                        : "";
        if (!hashes[i])
            status = LAP_NO_MEMORY(error);
        else if (!remote && !hashes[i][0])
            status = LAP_FAIL(error, LAP_ERROR_IO, "cannot read %s with sha256sum", pairs[i].local);
    }
    free(output.items);
    return status;
}

static lap_status damaged(const lap_transfer *transfer, const char *path, lap_error *error) {
    return LAP_FAIL(error, LAP_ERROR_IO,
                    "the copy of %s came out different; check that %s has room and sha256sum, and that its "
                    "login prints nothing",
                    path, transfer->link->name);
}

static lap_status send_one(const lap_transfer *transfer, const lap_file_pair *pair, const char *hash,
                           lap_error *error) {
    const char *partial = lap_path_join(transfer->arena, transfer->job, "partial"),
               *folder = lap_path_folder(transfer->arena, pair->remote);
    if (!partial || !folder) return LAP_NO_MEMORY(error);
    fprintf(stderr, "copying %s to %s\n", lap_path_name(pair->remote), transfer->link->name);
    LAP_TRY(lap_link_push(transfer->link, pair->local, partial, error));
    lap_shell_script script = {0};
    lap_bytes output;
    lap_shell_script_add(
        &script,
        "case $(sha256sum <@) in @*) mkdir -p @ && chmod 755 @ && mv -f @ @ && echo lapilli:whole;; esac\n",
        partial, hash, folder, partial, partial, pair->remote);
    lap_status status = lap_link_ask(transfer->link, &script, &output, error);
    if (status == LAP_OK && !lap_next_answer(&(char *){output.items}))
        status = damaged(transfer, pair->local, error);
    free(output.items);
    return status;
}

lap_status lap_transfer_send(lap_transfer *transfer, lap_error *error) {
    const lap_file_pair *pairs = transfer->pairs.items;
    size_t count = transfer->pairs.count;
    const char **ours = LAP_NEW(transfer->arena, const char *, count),
               **theirs = LAP_NEW(transfer->arena, const char *, count);
    if (!ours || !theirs) return LAP_NO_MEMORY(error);
    LAP_TRY(hash_all(transfer, pairs, count, false, ours, error));
    LAP_TRY(hash_all(transfer, pairs, count, true, theirs, error));
    for (size_t i = 0; i < count; i++)
        if (strcmp(ours[i], theirs[i]) != 0) LAP_TRY(send_one(transfer, &pairs[i], ours[i], error));
    return LAP_OK;
}

// As with any output, a link is followed. The draft lies beside the file, so that renaming is all that is
// left.
static lap_status plan_draft(const lap_transfer *transfer, const lap_file_pair *file, size_t number,
                             const char **target, lap_file_pair *draft, lap_error *error) {
    char *real = lap_path_is_file(file->local) ? realpath(file->local, NULL) : NULL;
    *target = lap_arena_string(transfer->arena, real ? real : file->local);
    free(real);
    const char *folder = *target ? lap_path_folder(transfer->arena, *target) : NULL;
    if (!folder) return LAP_NO_MEMORY(error);
    *draft = (lap_file_pair){
        lap_arena_format(transfer->arena, "%s/.%s-%zu", folder, lap_path_name(transfer->job), number),
        file->remote};
    return draft->local ? LAP_OK : LAP_NO_MEMORY(error);
}

static lap_status fetch(const lap_transfer *transfer, const lap_file_pair *files, lap_file_pair *drafts,
                        size_t count, lap_error *error) {
    const char **targets = LAP_NEW(transfer->arena, const char *, count),
               **ours = LAP_NEW(transfer->arena, const char *, count),
               **theirs = LAP_NEW(transfer->arena, const char *, count),
               **inputs = LAP_NEW(transfer->arena, const char *, transfer->pairs.count);
    if (!targets || !ours || !theirs || !inputs) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < transfer->pairs.count; i++) inputs[i] = transfer->pairs.items[i].local;
    for (size_t i = 0; i < count; i++) {
        LAP_TRY(plan_draft(transfer, &files[i], i, &targets[i], &drafts[i], error));
        LAP_TRY(lap_link_pull(transfer->link, drafts[i].remote, drafts[i].local, error));
    }
    LAP_TRY(hash_all(transfer, drafts, count, false, ours, error));
    LAP_TRY(hash_all(transfer, drafts, count, true, theirs, error));
    for (size_t i = 0; i < count; i++) {
        if (strcmp(ours[i], theirs[i]) != 0) return damaged(transfer, files[i].local, error);
        LAP_TRY(lap_overwrite_check(files[i].local, lap_content_of(drafts[i].local), inputs,
                                    transfer->pairs.count, error));
    }
    for (size_t i = 0; i < count; i++)
        if (rename(drafts[i].local, targets[i]) != 0)
            return LAP_FAIL(error, LAP_ERROR_IO, "cannot write %s: %s", files[i].local, strerror(errno));
    return LAP_OK;
}

lap_status lap_transfer_fetch(lap_transfer *transfer, const lap_file_pair *files, size_t count,
                              lap_error *error) {
    lap_file_pair *drafts = LAP_NEW(transfer->arena, lap_file_pair, count);
    if (!drafts) return LAP_NO_MEMORY(error);
    lap_status status = fetch(transfer, files, drafts, count, error);
    for (size_t i = 0; status != LAP_OK && i < count && drafts[i].local; i++) unlink(drafts[i].local);
    return status;
}
