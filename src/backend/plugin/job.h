// A partition as a plug-in is given it.
#ifndef LAP_BACKEND_PLUGIN_JOB_H
#define LAP_BACKEND_PLUGIN_JOB_H

#include "backend/plugin/buffers.h"

// Each step is one node. The plug-in may fuse them itself.
lap_status lap_job_prepare(lap_guest_buffers *buffers, const lap_partition *partition,
                           lap_executable **executable, lap_error *error);
lap_status lap_job_run(lap_backend *backend, lap_executable *executable, void *const *host, lap_error *error);
void lap_job_release(lap_backend *backend, lap_executable *executable);

// For lap_plugin_host.
bool lap_job_reached(const lap_plugin_partition *partition, size_t count);

#endif
