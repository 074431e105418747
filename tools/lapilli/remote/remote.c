#include "remote/remote.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/hash.h"
#include "hub/hub.h"
#include "interrupt.h"
#include "os/file.h"
#include "remote/transfer.h"
#include "state.h"

// A file or a folder that the command writes.
typedef struct result {
    const char *local, *remote;
    bool is_folder;
} result;

typedef struct job {
    lap_invocation *invocation;
    const lap_command *command;
    lap_transfer transfer;
    lap_shell_script line; // the words after the command's name, as the remote device gets them
    LAP_LIST(result) results;
    lap_file_pairs named; // the files that the command's output may name
    lap_file_pair state;  // of --state, or NULLs
    bool reads_input, reached, ended;
} job;

static bool is_profile(const char *name) {
    for (size_t i = 0; lap_profile_name(i); i++)
        if (strcmp(name, lap_profile_name(i)) == 0) return true;
    return false;
}

static lap_status expect_result(job *j, const lap_mention *mention, const char **remote, lap_error *error) {
    const lap_arguments *arguments = &j->invocation->arguments;
    const char *path = mention->value;
    if (path == arguments->verify.save && lap_is_case_folder(path))
        return LAP_FAIL(error, LAP_ERROR_IO, "%s holds cases already; save to another folder", path);
    *remote = lap_arena_format(j->transfer.arena, "%s/%zu-result", j->transfer.job, j->results.count);
    bool counts = path == arguments->output || path == arguments->trace ||
                  path == arguments->pictures.drawing ||
                  path == arguments->verify.save; // or it was given again
    return *remote && (!counts || LAP_PUSH(&j->results, (result){path, *remote,
                                                                 mention->remote_use == LAP_REMOTE_RESULTS}))
               ? LAP_OK
               : LAP_NO_MEMORY(error);
}

// A conversation is private, so it goes in the job's folder, which does not stay.
static lap_status expect_state(job *j, const char **remote, lap_error *error) {
    *remote = lap_path_join(j->transfer.arena, j->transfer.job, "state");
    j->state = (lap_file_pair){j->invocation->arguments.state, *remote};
    return *remote ? LAP_OK : LAP_NO_MEMORY(error);
}

// It has a transfer of its own, since no result may replace a file of the other.
static lap_status send_state(job *j, lap_error *error) {
    lap_transfer transfer = j->transfer;
    transfer.pairs = (lap_file_pairs){&j->state, 1, 1};
    return lap_state_exists(j->state.local) ? lap_transfer_send(&transfer, error) : LAP_OK;
}

// Also after a failure, since a chat has saved the turns before that.
static lap_status fetch_state(job *j, lap_error *error) {
    lap_shell_script script = {0};
    lap_bytes output;
    lap_shell_script_add(&script, "if [ -s @ ]; then echo lapilli:saved; fi\n", j->state.remote);
    lap_status status = lap_link_ask(j->transfer.link, &script, &output, error);
    if (status == LAP_OK && lap_next_answer(&(char *){output.items})) {
        const mode_t usual = umask(S_IRWXG | S_IRWXO); // which adb inherits
        status = lap_transfer_fetch(&j->transfer, &j->state, 1, error);
        umask(usual);
    }
    free(output.items);
    return status;
}

// Models are downloaded here, since a phone has no libcurl.
static lap_status far_value(job *j, const lap_mention *mention, const char **remote, lap_error *error) {
    const char *path = *remote = mention->value;
    if (mention->remote_use == LAP_REMOTE_STATE) return expect_state(j, remote, error);
    if (mention->remote_use >= LAP_REMOTE_RESULT) return expect_result(j, mention, remote, error);
    if (mention->remote_use == LAP_REMOTE_IF_FILE && (is_profile(path) || !lap_path_is_file(path)))
        return LAP_OK;
    bool is_input = mention->remote_use == LAP_REMOTE_FILE && strcmp(path, "-") == 0;
    j->reads_input |= is_input;
    if (is_input) return LAP_OK;
    if (mention->remote_use < LAP_REMOTE_MODEL)
        return lap_transfer_add_file(&j->transfer, path, remote, error);
    bool tokenizer = mention->remote_use == LAP_REMOTE_TOKENIZER || j->command == &lap_command_tokenize;
    LAP_TRY(lap_hub_resolve(j->transfer.arena, path, tokenizer ? LAP_HUB_TOKENIZER : LAP_HUB_MODEL, &path,
                            error));
    return lap_transfer_add_model(&j->transfer, path, remote, error);
}

static lap_status translate(job *j, char **words, lap_error *error) {
    const lap_arguments *arguments = &j->invocation->arguments;
    const lap_mention *mention = arguments->mentions.items;
    j->reads_input = arguments->text_is_piped || (j->command == &lap_command_chat && !arguments->text.count);
    for (size_t done = 0; *words; words++) {
        if (done == arguments->mentions.count || mention[done].word != words) {
            lap_shell_script_add(&j->line, " @", *words);
        } else if (mention[done++].remote_use != LAP_REMOTE_DROPPED) {
            const lap_mention *m = &mention[done - 1];
            const char *remote,
                *name = lap_arena_text(j->transfer.arena, *words, (size_t)(m->value - *words));
            if (!name) return LAP_NO_MEMORY(error);
            LAP_TRY(far_value(j, m, &remote, error));
            const bool is_picture = arguments->pictures.paths.count && m->remote_use == LAP_REMOTE_FILE;
            if ((is_picture || m->remote_use >= LAP_REMOTE_RESULT) && remote != m->value &&
                !LAP_PUSH(&j->named, (lap_file_pair){m->value, remote}))
                return LAP_NO_MEMORY(error);
            lap_shell_script_add(&j->line, " @@", name, remote);
        }
    }
    return LAP_PUSH(&j->line.text, '\0') && !j->line.failed ? LAP_OK : LAP_NO_MEMORY(error);
}

// The presets for other devices build in folders beside this program's own.
static lap_status find_binary(const job *j, const char *system, const char *machine, const char **binary,
                              lap_error *error) {
    lap_arena *arena = j->transfer.arena;
    const char *folder = lap_program_folder(arena), *preset = NULL;
    bool android = strcmp(system, "android") == 0;
    if (strcmp(machine, "aarch64") == 0) preset = android ? "android-arm64-v8a" : "linux-arm64";
    if (android && strcmp(machine, "x86_64") == 0) preset = "android-x86_64";
    *binary = preset && folder ? lap_arena_format(arena, "%s/../%s/bin/lapilli", folder, preset) : NULL;
    if (*binary && lap_path_is_file(*binary)) return LAP_OK;
    struct utsname here;
    const bool is_alike = !android && uname(&here) == 0 && strcmp(here.sysname, "Linux") == 0 &&
                          strcmp(here.machine, machine) == 0;
    *binary = is_alike ? lap_program_path(arena) : NULL;
    if (*binary) return LAP_OK;
    if (!preset)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "%s is %.20s on %.20s; build lapilli for it, and give that with --on-binary",
                        j->transfer.link->name, system, machine);
    return LAP_FAIL(error, LAP_ERROR_IO,
                    "there is no lapilli for %s; build one with `cmake --preset %s && cmake --build --preset "
                    "%s`, or give --on-binary",
                    j->transfer.link->name, preset, preset);
}

// Makes the job's folder, and adds the program that suits the device to the transfer.
static lap_status greet(job *j, const char **remote, lap_error *error) {
    lap_shell_script script = {0};
    lap_bytes output;
    lap_shell_script_add(&script,
                         "mkdir -p @ || exit\nchmod 700 @\necho lapilli:$(uname -m)\n"
                         "if [ -e /system/bin/linker64 ] || [ \"$(uname -o)\" = Android ]; then echo "
                         "lapilli:android; else echo lapilli:linux; fi\n",
                         j->transfer.job, j->transfer.job);
    lap_status status = lap_link_ask(j->transfer.link, &script, &output, error);
    j->reached = status == LAP_OK;
    char *rest = status == LAP_OK ? output.items : NULL;
    const char *machine = lap_next_answer(&rest), *system = lap_next_answer(&rest),
               *binary = j->invocation->arguments.on_binary;
    if (status == LAP_OK && (!machine || !system))
        status = LAP_FAIL(error, LAP_ERROR_DEVICE, "%s did not answer as a Linux or Android shell does",
                          j->transfer.link->name);
    if (status == LAP_OK && !binary) status = find_binary(j, system, machine, &binary, error);
    free(output.items);
    return status == LAP_OK ? lap_transfer_add_file(&j->transfer, binary, remote, error) : status;
}

static lap_status execute(job *j, const char *binary, lap_bytes *said, int *exit_status, lap_error *error) {
    lap_shell_script line = {0};
    lap_shell_script_add(&line, " @ @", binary, j->command->name);
    lap_status status = line.failed || !lap_bytes_append(&line.text, j->line.text.items, j->line.text.count)
                            ? LAP_NO_MEMORY(error)
                            : lap_link_execute(j->transfer.link, j->transfer.job, line.text.items,
                                               j->reads_input, said, exit_status, error);
    free(line.text.items);
    j->ended = status == LAP_OK;
    if (!j->ended || (*exit_status != LAP_CANNOT_EXECUTE && *exit_status != LAP_NOT_FOUND)) return status;
    return LAP_FAIL(error, LAP_ERROR_DEVICE,
                    "%s cannot start this build of lapilli; give one for its system with --on-binary",
                    j->transfer.link->name);
}

// Prints what the command said, with the user's paths in place of the remote ones.
static void print_here(const job *j, const char *text) {
    const lap_file_pair *end = j->named.items + j->named.count;
    while (*text) {
        const lap_file_pair *r = j->named.items;
        while (r < end && strncmp(text, r->remote, strlen(r->remote)) != 0) r++;
        if (r == end) putchar(*text);
        text += r == end ? 1 : strlen(r->remote);
        for (const char *c = r == end ? "" : r->local; *c; c++)
            printf(j->invocation->arguments.json && (*c == '"' || *c == '\\' || (unsigned char)*c < ' ')
                       ? "\\u%04x"
                       : "%c",
                   *c);
    }
}

static lap_status list_folder(job *j, const result *r, char *names, lap_file_pairs *files, lap_error *error) {
    for (const char *name; (name = lap_next_answer(&names));) {
        if (!lap_is_plain_path(name) || strchr(name, '/') || name[0] == '.')
            return LAP_FAIL(error, LAP_ERROR_IO, "%s offered a result with an odd name",
                            j->transfer.link->name);
        lap_file_pair file = {lap_path_join(j->transfer.arena, r->local, name),
                              lap_path_join(j->transfer.arena, r->remote, name)};
        if (!file.local || !file.remote || !LAP_PUSH(files, file)) return LAP_NO_MEMORY(error);
    }
    return lap_folder_create(r->local, error);
}

// A folder's files come in the order that they were written in.
static lap_status fetch_result(job *j, const result *r, lap_error *error) {
    if (!r->is_folder)
        return lap_transfer_fetch(&j->transfer, &(lap_file_pair){r->local, r->remote}, 1, error);
    lap_shell_script script = {0};
    lap_bytes names;
    lap_file_pairs files = {0};
    lap_shell_script_add(&script, "for name in $(ls -tr @); do echo lapilli:$name; done\n", r->remote);
    lap_status status = lap_link_ask(j->transfer.link, &script, &names, error);
    if (status == LAP_OK) status = list_folder(j, r, names.items, &files, error);
    if (status == LAP_OK && files.count)
        status = lap_transfer_fetch(&j->transfer, files.items, files.count, error);
    free(files.items);
    free(names.items);
    return status;
}

// Output that names results waits until they are here.
static lap_status work(job *j, lap_bytes *said, int *exit_status, lap_error *error) {
    const lap_arguments *arguments = &j->invocation->arguments;
    const char *binary;
    LAP_TRY(greet(j, &binary, error));
    LAP_TRY(lap_transfer_send(&j->transfer, error));
    LAP_TRY(send_state(j, error));
    const bool names_files = arguments->output || arguments->verify.save || arguments->pictures.paths.count;
    LAP_TRY(execute(j, binary, names_files ? said : NULL, exit_status, error));
    if (j->state.local) LAP_TRY(fetch_state(j, error));
    if (*exit_status != LAP_EXIT_SUCCESS && *exit_status != LAP_EXIT_MISMATCH) return LAP_OK;
    for (size_t i = 0; i < j->results.count; i++) LAP_TRY(fetch_result(j, &j->results.items[i], error));
    if (!said->count) return LAP_OK;
    if (!LAP_PUSH(said, '\0')) return LAP_NO_MEMORY(error);
    print_here(j, said->items);
    return LAP_OK;
}

// A closed connection does not stop a command that is not writing.
static void clean_up(const job *j, lap_link *link) {
    lap_shell_script script = {0};
    lap_bytes output;
    link->finishing = true;
    if (!j->ended)
        lap_shell_script_add(&script, "kill $(cat @/pid 2>/dev/null) 2>/dev/null\n", j->transfer.job);
    lap_shell_script_add(&script, "rm -rf @\n", j->transfer.job);
    (void)lap_link_ask(link, &script, &output, NULL);
    free(output.items);
}

lap_status lap_remote_run(lap_invocation *invocation, lap_link *link, const lap_command *command,
                          char **words, int *exit_status, lap_error *error) {
    double now = lap_seconds();
    job j = {.invocation = invocation,
             .command = command,
             .transfer = {.link = link, .arena = &invocation->arena}};
    j.transfer.job = lap_arena_format(&invocation->arena, "%s/job-%016" PRIx64, link->folder,
                                      lap_hash((uint64_t)getpid(), &now, sizeof now));
    lap_status status = j.transfer.job ? translate(&j, words, error) : LAP_NO_MEMORY(error);
    if (status == LAP_OK) {
        lap_bytes said = {0};
        lap_interrupt_catch();
        status = work(&j, &said, exit_status, error);
        if (j.reached) clean_up(&j, link);
        free(said.items);
    }
    free(j.transfer.pairs.items);
    free(j.line.text.items);
    free(j.results.items);
    free(j.named.items);
    return status;
}
