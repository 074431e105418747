// Marks an object in a picture.
#ifndef LAP_CLI_PICTURES_DRAW_H
#define LAP_CLI_PICTURES_DRAW_H

#include "pictures/detections.h"

// Whether the font has the text's letters, which must be those of ASCII.
bool lap_can_draw(const char *text);
// A frame in its class's colour, with the caption in capitals. Characters that the font lacks are left blank.
void lap_draw_detection(lap_picture *picture, const lap_detection *detection, const char *caption);

#endif
