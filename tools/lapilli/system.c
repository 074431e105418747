#include "system.h"

#include <dlfcn.h>
#include <glob.h>
#include <grp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/json.h"
#include "lapilli/status.h"
#include "os/file.h"

typedef void visitor(lap_facts *facts, const char *path);

static void add(lap_facts *facts, const char *topic, bool is_problem, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
static void add(lap_facts *facts, const char *topic, bool is_problem, const char *format, ...) {
    char line[2 * sizeof(lap_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    const char *text = lap_arena_string(facts->arena, line);
    if (text) (void)LAP_PUSH(&facts->list, (lap_fact){topic, text, is_problem});
}

static size_t visit_matches(lap_facts *facts, const char *pattern, visitor *visit) {
    glob_t found;
    if (!pattern || glob(pattern, 0, NULL, &found) != 0) return 0;
    size_t count = found.gl_pathc;
    for (size_t i = 0; i < count; i++) visit(facts, found.gl_pathv[i]);
    globfree(&found);
    return count;
}

static void survey_loader(lap_facts *facts) {
    void *library = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) library = dlopen("libvulkan.so", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        add(facts, "loader", true, "libvulkan.so.1 cannot be loaded; on Debian, install libvulkan1");
        return;
    }
    void *symbol = dlsym(library, "vkEnumerateInstanceVersion");
    int (*get_version)(uint32_t *);
    memcpy(&get_version, &symbol, sizeof symbol);
    uint32_t version;
    Dl_info place;
    if (symbol && get_version(&version) == 0 && dladdr(symbol, &place))
        add(facts, "loader", false, "%s, Vulkan %u.%u.%u", place.dli_fname, version >> 22,
            version >> 12 & 0x3ff, version & 0xfff);
    else
        add(facts, "loader", false, "it does not tell its version");
    dlclose(library);
}

static void visit_manifest(lap_facts *facts, const char *path) {
    const lap_json *root;
    lap_error error;
    if (lap_json_read(facts->arena, path, &root, &error) != LAP_OK) {
        add(facts, "driver", true, "%s; install that driver again", error.message);
        return;
    }
    const char *library = lap_json_string(lap_json_get(lap_json_get(root, "ICD"), "library_path"));
    if (!library)
        add(facts, "driver", true, "%s names no library; install that driver again", path);
    else if (library[0] == '/' && !strchr(library, '$') && access(library, R_OK) != 0)
        add(facts, "driver", true, "%s names %s, which is missing; install that driver again", path, library);
    else
        add(facts, "driver", false, "%s: %s", path, library);
}

static const char *variable(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

// Either variable lists the manifests. Without one, the loader looks in the usual folders.
static void survey_drivers(lap_facts *facts) {
    const char *chosen = variable("VK_DRIVER_FILES", variable("VK_ICD_FILENAMES", NULL)),
               *home = variable("HOME", "");
    char *list = chosen ? lap_arena_string(facts->arena, chosen)
                        : lap_arena_format(facts->arena, "%s/.config:%s:/etc:%s/.local/share:%s", home,
                                           variable("XDG_CONFIG_DIRS", "/etc/xdg"), home,
                                           variable("XDG_DATA_DIRS", "/usr/local/share:/usr/share"));
    size_t count = 0;
    for (char *entry; (entry = strsep(&list, ":"));) {
        bool is_file = chosen && strstr(entry, ".json");
        if (is_file) visit_manifest(facts, entry);
        count += is_file ? 1
                         : visit_matches(facts,
                                         lap_arena_format(facts->arena, "%s%s/*.json", entry,
                                                          chosen ? "" : "/vulkan/icd.d"),
                                         visit_manifest);
    }
    if (!count && access("/system/bin/linker64", F_OK) != 0) // Android's loader knows its driver
        add(facts, "driver", true, "no Vulkan driver is installed; on Debian, install mesa-vulkan-drivers");
}

static void visit_device_file(lap_facts *facts, const char *path) {
    struct stat about;
    const struct group *group = stat(path, &about) == 0 ? getgrgid(about.st_gid) : NULL;
    if (access(path, R_OK | W_OK) == 0)
        add(facts, "access", false, "%s can be read and written", path);
    else
        add(facts, "access", true, "%s is closed to this user; join the group %s, and log in again", path,
            group ? group->gr_name : "that owns it");
}

static void survey_device_files(lap_facts *facts) {
    static const char *const patterns[] = {"/dev/dri/renderD*", "/dev/kgsl-3d*", "/dev/mali[0-9]",
                                           "/dev/nvidia[0-9]*"};
    size_t count = 0;
    for (size_t i = 0; i < LAP_COUNT(patterns); i++)
        count += visit_matches(facts, patterns[i], visit_device_file);
    if (!count) add(facts, "access", false, "/dev shows no GPU; a container needs it passed in");
}

void lap_survey_system(lap_facts *facts) {
    struct utsname system;
    add(facts, "lapilli", false, "%s", lap_version());
    if (uname(&system) == 0)
        add(facts, "system", false, "%s %s on %s, %ld cores", system.sysname, system.release, system.machine,
            sysconf(_SC_NPROCESSORS_ONLN));
    for (char **setting = environ; *setting; setting++)
        if (strncmp(*setting, "VK_", 3) == 0 || strncmp(*setting, "MESA_", 5) == 0)
            add(facts, "setting", false, "%s", *setting);
    survey_loader(facts);
    survey_drivers(facts);
    survey_device_files(facts);
}
