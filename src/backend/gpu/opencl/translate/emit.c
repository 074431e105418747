// Writing the text.
#include <stdarg.h>
#include <stdio.h>

#include "backend/gpu/opencl/translate/translator.h"

lap_word_text lap_word_print(lap_word word) {
    lap_word_text out;
    snprintf(out.text, sizeof out.text, word.known ? "%uu" : "v%u", word.bits);
    return out;
}

static void run_out_of_memory(lap_translator *t) {
    if (t->failure.status == LAP_OK) (void)LAP_NO_MEMORY(&t->failure);
}

void lap_print_to(lap_translator *t, lap_bytes *to, const char *format, ...) {
    va_list measured, printed;
    va_start(measured, format);
    va_copy(printed, measured);
    size_t length = (size_t)vsnprintf(NULL, 0, format, measured);
    if (LAP_RESERVE(to, length + 1))
        to->count += (size_t)vsnprintf(to->items + to->count, length + 1, format, printed);
    else
        run_out_of_memory(t);
    va_end(printed);
    va_end(measured);
}

lap_word lap_assign(lap_translator *t, const char *formula, const lap_word *operands) {
    lap_word result = {false, ++t->variables};
    lap_print_to(t, &t->body, "    v%u = ", result.bits);
    for (size_t plain; formula[plain = strcspn(formula, "$#@")]; formula += plain + 2) {
        const char *view = formula[plain] == '#' ? "F(" : formula[plain] == '@' ? "I(" : "";
        lap_print_to(t, &t->body, "%.*s%s%s%s", (int)plain, formula, view,
                     lap_word_print(operands[formula[plain + 1] - '0']).text, *view ? ")" : "");
    }
    lap_print_to(t, &t->body, "%s;\n", formula);
    return result;
}

void lap_untranslatable(lap_translator *t, const char *what, uint32_t number) {
    if (t->failure.status == LAP_OK)
        lap_error_set(&t->failure, LAP_ERROR_DEVICE, "the %s shader has %s %u, which OpenCL is not given",
                      t->specialization->shader->name, what, number);
}

lap_id *lap_define(lap_translator *t, const uint32_t *at) {
    lap_id *result = &t->ids[at[2]];
    result->type = at[1];
    result->count = t->ids[at[1]].count;
    result->words = LAP_NEW(&t->arena, lap_word, result->count);
    if (!result->words) run_out_of_memory(t);
    return result->words ? result : NULL;
}
