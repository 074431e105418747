// The back end that hosts a shared library through the ABI of lapilli/plugin.h.
#ifndef LAP_BACKEND_PLUGIN_PLUGIN_H
#define LAP_BACKEND_PLUGIN_PLUGIN_H

#include "backend/accelerator.h"

lap_accelerator_opener lap_plugin_open;

#endif
