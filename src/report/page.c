#include "report/page.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "report/redact.h"

enum { LINE_BYTES = 2 * sizeof(lap_error), TOPIC_WIDTH = 9 };

void lap_page_prose(lap_page *page, const char *format, ...) {
    char text[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (page->is_in_block) page->options.write(page->options.user, "```\n");
    page->is_in_block = false;
    page->options.write(page->options.user, text);
}

void lap_page_finding(lap_page *page, const char *topic, const char *format, ...) {
    char text[LINE_BYTES], start[TOPIC_WIDTH + 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!page->is_in_block) page->options.write(page->options.user, "```\n");
    page->is_in_block = true;

    lap_bytes line = {0};
    snprintf(start, sizeof start, "%-*.*s ", TOPIC_WIDTH, TOPIC_WIDTH, topic);
    if (lap_bytes_append(&line, start, sizeof start - 1) && lap_append_redacted(&line, text) &&
        lap_bytes_append(&line, "\n", sizeof "\n"))
        page->options.write(page->options.user, line.items);
    else
        page->is_out_of_memory = true;
    free(line.items);
}
