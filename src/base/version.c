#include "lapilli/status.h"

const char *lap_version(void) {
    return LAP_VERSION;
}
