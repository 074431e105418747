// The system, and what stands between a program and a GPU: the loader, the drivers' manifests, and
// permissions.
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

#ifdef __ANDROID__
#include <sys/system_properties.h>
#endif
#ifdef __APPLE__ // where a shared library cannot name `environ`
#include <crt_externs.h>
#define environ (*_NSGetEnviron())
#endif

#include "base/json.h"
#include "lapilli/doctor.h"
#include "os/file.h"
#include "os/gpu_files.h"
#include "os/library.h"
#include "os/sysctl.h"

#ifdef __ANDROID__
#define NO_LOADER "this system has no Vulkan"
#else
#define NO_LOADER "Vulkan's loader cannot be loaded; install it" LAP_PACKAGE("libvulkan1", "molten-vk", "")
#endif

typedef struct survey {
    lap_fact_reader *read;
    void *user;
    lap_arena arena;
} survey;

static void add(survey *facts, const char *topic, bool is_problem, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
static void add(survey *facts, const char *topic, bool is_problem, const char *format, ...) {
    char line[2 * sizeof(lap_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    facts->read(facts->user, &(lap_fact){topic, line, is_problem});
}

// On Linux, the CPU's name tells the board.
static void survey_product(survey *facts) {
#if defined(__ANDROID__)
    static const char *const names[] = {"ro.product.manufacturer", "ro.product.model", "ro.soc.model",
                                        "ro.board.platform", "ro.build.version.release"};
    char values[sizeof names / sizeof *names][PROP_VALUE_MAX];
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) __system_property_get(names[i], values[i]);
    if (*values[0])
        add(facts, "product", false, "%s %s (%s), Android %s", values[0], values[1],
            *values[2] ? values[2] : values[3], values[4]);
#elif defined(__APPLE__)
    char model[64], release[64];
    if (lap_sysctl_text("hw.model", model, sizeof model) &&
        lap_sysctl_text("kern.osproductversion", release, sizeof release))
        add(facts, "product", false, "%s, macOS %s", model, release);
#else
    (void)facts;
#endif
}

static void survey_loader(survey *facts) {
    void *library = lap_vulkan_library_open();
    if (!library) {
        add(facts, "loader", true, NO_LOADER);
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

static void visit_manifest(survey *facts, const char *path) {
    const lap_json *root;
    lap_error error;
    if (lap_json_read(&facts->arena, path, &root, &error) != LAP_OK) {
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

static size_t visit_folder(survey *facts, const char *folder, const char *below) {
    glob_t found;
    const char *pattern = lap_arena_format(&facts->arena, "%s%s/*.json", folder, below);
    if (!pattern || glob(pattern, 0, NULL, &found) != 0) return 0;
    size_t count = found.gl_pathc;
    for (size_t i = 0; i < count; i++) visit_manifest(facts, found.gl_pathv[i]);
    globfree(&found);
    return count;
}

static const char *variable(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

// Either variable lists the manifests. Without one, the loader looks in the usual folders.
static void survey_drivers(survey *facts) {
    const char *chosen = variable("VK_DRIVER_FILES", variable("VK_ICD_FILENAMES", NULL)),
               *home = variable("HOME", "");
    char *list = chosen ? lap_arena_string(&facts->arena, chosen)
                        : lap_arena_format(&facts->arena, "%s/.config:%s:/etc:%s/.local/share:%s", home,
                                           variable("XDG_CONFIG_DIRS", "/etc/xdg"), home,
                                           variable("XDG_DATA_DIRS", "/usr/local/share:/usr/share"));
    size_t count = 0;
    for (char *entry; (entry = strsep(&list, ":"));) {
        bool is_file = chosen && strstr(entry, ".json");
        if (is_file) visit_manifest(facts, entry);
        count += is_file ? 1 : visit_folder(facts, entry, chosen ? "" : "/vulkan/icd.d");
    }
    if (!count)
        add(facts, "driver", true, "no Vulkan driver is installed; on Debian, install mesa-vulkan-drivers");
}

static void visit_device_file(void *user, const char *path) {
    survey *facts = user;
    struct stat about;
    const struct group *group = stat(path, &about) == 0 ? getgrgid(about.st_gid) : NULL;
    if (access(path, R_OK | W_OK) == 0)
        add(facts, "access", false, "%s can be read and written", path);
    else
        add(facts, "access", true, "%s is closed to this user; join the group %s, and log in again", path,
            group ? group->gr_name : "that owns it");
}

void lap_system_read(lap_fact_reader *read, void *user) {
    survey *facts = &(survey){read, user, {0}};
    struct utsname system;
    add(facts, "lapilli", false, "%s", lap_version());
    if (uname(&system) == 0)
        add(facts, "system", false, "%s %s on %s, %ld cores", system.sysname, system.release, system.machine,
            sysconf(_SC_NPROCESSORS_ONLN));
    survey_product(facts);
    for (char **setting = environ; *setting; setting++)
        if (strncmp(*setting, "VK_", 3) == 0 || strncmp(*setting, "MESA_", 5) == 0)
            add(facts, "setting", false, "%s", *setting);
    survey_loader(facts);
    if (LAP_HAS_GPU_FILES) { // elsewhere the driver comes with the system, or with the loader
        survey_drivers(facts);
        if (!lap_gpu_files_visit(visit_device_file, facts))
            add(facts, "access", false, "no GPU has a device file; a container needs it passed in");
    }
    lap_arena_free(&facts->arena);
}
