// The text of a report, passed on line by line. Findings stand in code blocks, where nothing needs escaping.
#ifndef LAP_REPORT_PAGE_H
#define LAP_REPORT_PAGE_H

#include "lapilli/report.h"

typedef struct lap_page {
    lap_report_options options;
    bool is_in_block;
    bool is_out_of_memory; // so a line is missing
} lap_page;

// Markdown of our own, which ends any block.
void lap_page_prose(lap_page *page, const char *format, ...) __attribute__((format(printf, 2, 3)));

// A redacted line in a block, after a word that says what it is about.
void lap_page_finding(lap_page *page, const char *topic, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
