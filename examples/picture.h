// Reads pictures, for classify.c.
#ifndef PICTURE_H
#define PICTURE_H

#include <stddef.h>

enum { CHANNELS = 3 };

typedef struct picture {
    long width, height;
    unsigned char *pixels; // rows of red, green, blue
} picture;

// A binary PPM, or a JPEG in a build that found libjpeg and libexif. It comes upright, as a viewer shows it.
picture read_picture(const char *path);

// These, and the above, end the program with a message if they fail.
_Noreturn void fail(const char *subject, const char *problem);
void *allocate(size_t count, size_t size);

#endif
