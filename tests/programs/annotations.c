// Prints what a program says of each input and output of its first method: a line for each, with its fields
// between tabs.
//
//     annotations MODEL
#include <stdio.h>

#include "lapilli/module.h"

static void print(const lap_annotation *a) {
    printf("%s\t%g\t%d", a->name ? a->name : "", a->scale, (int)a->zero_point);
    for (size_t i = 0; i < a->channels; i++) printf("\t%g/%g", a->mean[i], a->deviation[i]);
    for (size_t i = 0; i < a->label_count; i++) printf("\t%s", a->labels[i]);
    putchar('\n');
}

int main(int argc, char **argv) {
    lap_module *module;
    lap_error error;
    if (argc != 2) return 2;
    if (lap_module_open(argv[1], NULL, &module, &error) != LAP_OK) return puts(error.message), 1;
    const lap_method_info *method = lap_module_method(module, 0);
    for (size_t i = 0; i < method->input_count; i++) print(&method->input_annotations[i]);
    for (size_t i = 0; i < method->output_count; i++) print(&method->output_annotations[i]);
    lap_module_close(module);
    return 0;
}
