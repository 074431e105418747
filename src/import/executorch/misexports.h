// Notices the files that ExecuTorch's exporters are known to write wrongly, as far as the files show it.
// docs/executorch.md lists them all.
#ifndef LAP_IMPORT_MISEXPORTS_H
#define LAP_IMPORT_MISEXPORTS_H

#include "import/core/importer.h"

// For a constant that is a view, both delegates write the whole storage, and not where the view starts in it.
// Refuses a constant with more bytes than elements, unless every part of them is the same.
void lap_check_view(lap_importer *importer, const char *backend, lap_region bytes, const lap_arg *constant);

// Refuses the float weight of an XNNPACK linear layer if it is 4-bit codes that have lost their scales.
void lap_check_scales(lap_importer *importer, const lap_arg *weight);

#endif
