// Text in arrays of a fixed size.
#ifndef LAP_BASE_TEXT_H
#define LAP_BASE_TEXT_H

#include <stdio.h>
#include <string.h>

// Prints at the end of the string in an array, as much as fits.
#define LAP_APPEND(array, ...) snprintf((array) + strlen(array), sizeof(array) - strlen(array), __VA_ARGS__)

#endif
