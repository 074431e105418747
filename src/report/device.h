// One device's part of a report: its kernel cases and ceilings, and a model's verification and speed there.
#ifndef LAP_REPORT_DEVICE_H
#define LAP_REPORT_DEVICE_H

#include "report/page.h"

// Cells for the report's table. They hold no text from outside, and are empty for what did not run.
typedef struct lap_device_findings {
    char id[32], cases[64], verdict[16], speed[64];
    bool is_wrong, has_failed;
} lap_device_findings;

// Fails only if it is cancelled.
lap_status lap_report_device(lap_page *page, const lap_context_options *place, const lap_device_info *device,
                             lap_device_findings *findings, lap_error *error);

#endif
