// An open program, of any format in format/programs.h.
#ifndef LAP_MODULE_MODULE_H
#define LAP_MODULE_MODULE_H

#include "import/core/import.h"
#include "lapilli/module.h"
#include "os/resource.h"

struct lap_module {
    lap_program_file file;
    lap_type weights;       // as in lap_import_source
    lap_method_info *infos; // one for each method
    lap_resource *shared;   // by its executors; NULL in a bundle, which has one
};

// lap_module_open, for a file of this format. NULL has the format recognised. If there are assets, `path` is
// the first one's name.
lap_status lap_module_open_as(const lap_program_format *format, const char *path, lap_assets assets,
                              const lap_module_options *options, lap_module **module, lap_error *error);

// Reads lap_module_options' `weights`.
lap_status lap_module_set_weights(lap_module *module, const char *name, lap_error *error);

// shapes.c: reads one of its `shapes`.
lap_status lap_module_set_shape(lap_module *module, const char *text, lap_error *error);

// NULL means "forward", or else the first. The failure lists the methods that there are.
lap_status lap_module_find(const lap_module *module, const char *name, const lap_method **method,
                           lap_error *error);

// Of a method that the module lists.
static inline const lap_method_info *lap_module_info(const lap_module *module, const lap_method *method) {
    return &module->infos[method - module->file.methods];
}

// For lap_graph_source.
uint64_t lap_module_shape_hash(const lap_module *module);

#endif
