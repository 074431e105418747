// A mapped ExecuTorch program.
#ifndef LAP_MODULE_MODULE_H
#define LAP_MODULE_MODULE_H

#include "import/core/import.h"
#include "lapilli/module.h"
#include "os/file.h"
#include "os/resource.h"

struct lap_module {
    LAP_LIST(lap_file) files;
    lap_pte pte;
    lap_type weights;       // as in lap_import_source
    lap_method_info *infos; // one for each method
    lap_resource *shared;   // by its executors; NULL in a bundle, which has one
};

// Reads lap_module_options' `weights`.
lap_status lap_module_set_weights(lap_module *module, const char *name, lap_error *error);

// Reads and checks a program that is already in memory, after any .ptd files.
lap_status lap_module_parse(lap_module *module, lap_region program, lap_error *error);

// NULL means "forward", or else the first. The failure lists the methods that there are.
lap_status lap_module_find(const lap_module *module, const char *name, const lap_pte_method **method,
                           lap_error *error);

// Of a method that the module lists.
static inline const lap_method_info *lap_module_info(const lap_module *module, const lap_pte_method *method) {
    return &module->infos[method - module->pte.methods];
}

// For lap_graph_source.
uint64_t lap_module_shape_hash(const lap_module *module);

#endif
