#include "import/core/import.h"

#include <stdlib.h>

#include "import/core/evaluate.h"

// Callers know only typed values and plain numbers, so stored constants and symbols become typed values.
static void keep_outputs(lap_importer *importer, lap_arg outputs) {
    lap_call call = lap_empty_call(importer);
    lap_scope(call.graph, "outputs");
    lap_arg list = lap_arg_list(&call, outputs.items, outputs.count);
    for (size_t i = 0; i < list.count; i++) {
        lap_arg *output = (lap_arg *)&list.items[i];
        lap_expect(&call, output->kind != LAP_ARG_LIST, "outputs that are no lists");
        if (output->kind == LAP_ARG_STORED || output->kind == LAP_ARG_SYMBOL)
            *output = lap_arg_of(lap_as_typed(&call, output));
    }
    importer->imported->outputs = list.items;
    importer->imported->output_count = list.count;
}

static void import_method(lap_importer *importer) {
    const lap_import_request *request = importer->request;
    const lap_method *method = request->method;
    if (!lap_check_input_count(importer, request->input_count, method->input_count)) return;
    for (size_t i = 0; i < method->input_count; i++)
        if (!lap_check_input(importer, i, &request->inputs[i], &method->inputs[i])) return;
    lap_arg outputs = importer->source->file->format->import(importer, method, request->inputs);
    if (lap_import_is_sound(importer)) keep_outputs(importer, outputs);
    if (lap_spend(importer, 0) && !importer->imported->single_use) lap_fold(importer);
}

lap_status lap_import(const lap_import_source *source, const lap_import_request *request, lap_graph *graph,
                      lap_imported *imported, lap_error *error) {
    *imported = (lap_imported){0};
    lap_importer importer = {.source = source,
                             .request = request,
                             .graph = graph,
                             .constants = &source->store->constants,
                             .imported = imported,
                             .last_check = &imported->checks,
                             .unevaluated_check = &imported->checks};
    import_method(&importer);
    free((void *)importer.states.items);
    free(importer.varies.items);
    lap_arena_free(&importer.scratch);
    lap_constants_drop_drafts(importer.constants);
    if (graph->error.status == LAP_OK) return LAP_OK;
    lap_error_copy(error, &graph->error);
    lap_error_prefix(error, "method '%.100s'", request->method->name);
    return graph->error.status;
}

void lap_store_free(lap_store *store) {
    lap_constants_free(&store->constants);
    free(store->states.items);
    *store = (lap_store){0};
}

void lap_store_hide_state(lap_store *store, size_t first) {
    for (size_t i = first; i < store->states.count; i++)
        store->states.items[i].key.owner = store; // no key that an import asks for has this owner
}
