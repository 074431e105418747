#include "pictures/draw.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/arith.h"

enum { GLYPH = 5, CELL = GLYPH + 1, GLYPHS_IN_A_ROW = 13, PIXELS_FOR_A_DOT = 320, LONGEST_CAPTION = 48 };

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%-.";
// clang-format off
static const char *const font[] = {
    " ###  ####   #### ####  ##### #####  #### #   #  ###      # #   # #     #   # ",
    "#   # #   # #     #   # #     #     #     #   #   #       # #  #  #     ## ## ",
    "##### ####  #     #   # ####  ####  #  ## #####   #       # ###   #     # # # ",
    "#   # #   # #     #   # #     #     #   # #   #   #   #   # #  #  #     #   # ",
    "#   # ####   #### ####  ##### #      #### #   #  ###   ###  #   # ##### #   # ",

    "#   #  ###  ####   ###  ####   #### ##### #   # #   # #   # #   # #   # ##### ",
    "##  # #   # #   # #   # #   # #       #   #   # #   # #   #  # #   # #     #  ",
    "# # # #   # ####  # # # ####   ###    #   #   # #   # # # #   #     #     #   ",
    "#  ## #   # #     #  #  #  #      #   #   #   #  # #  ## ##  # #    #    #    ",
    "#   #  ###  #      ## # #   # ####    #    ###    #   #   # #   #   #   ##### ",

    " ###    #   ####  ####  #  #  #####  ###  #####  ###   ###  ##  #             ",
    "#  ##  ##       #     # #  #  #     #         # #   # #   # ## #              ",
    "# # #   #    ###   ###  ##### ####  ####     #   ###   ####   #    ###        ",
    "##  #   #   #         #    #      # #   #   #   #   #     #  # ##             ",
    " ###   ###  ##### ####     #  ####   ###    #    ###   ###  #  ##         #   ",
};
// clang-format on

// All are light enough for black text.
static const uint8_t colours[][LAP_RGB] = {{255, 96, 96},   {64, 224, 96},  {96, 176, 255}, {255, 216, 0},
                                           {240, 128, 255}, {0, 232, 232},  {255, 160, 48}, {192, 255, 96},
                                           {184, 168, 255}, {255, 184, 200}};
static const uint8_t black[LAP_RGB] = {0};

static void fill(lap_picture *picture, int left, int top, int width, int height, const uint8_t *colour) {
    for (int y = LAP_MAX(top, 0); y < LAP_MIN(top + height, picture->height); y++)
        for (int x = LAP_MAX(left, 0); x < LAP_MIN(left + width, picture->width); x++)
            memcpy(picture->pixels + ((size_t)y * (size_t)picture->width + (size_t)x) * LAP_RGB, colour,
                   LAP_RGB);
}

static void draw_character(lap_picture *picture, int left, int top, int dot, char character) {
    const char *found = strchr(alphabet, toupper((unsigned char)character));
    const ptrdiff_t glyph = found ? found - alphabet : 0;
    for (int y = 0; found && y < GLYPH; y++)
        for (int x = 0; x < GLYPH; x++)
            if (font[glyph / GLYPHS_IN_A_ROW * GLYPH + y][glyph % GLYPHS_IN_A_ROW * CELL + x] == '#')
                fill(picture, left + x * dot, top + y * dot, dot, dot, black);
}

bool lap_can_draw(const char *text) {
    while (*text && isascii(*text)) text++;
    return !*text;
}

void lap_draw_detection(lap_picture *picture, const lap_detection *detection, const char *caption) {
    const uint8_t *colour = colours[detection->index % LAP_COUNT(colours)];
    const int dot = 1 + LAP_MIN(picture->width, picture->height) / PIXELS_FOR_A_DOT;
    const int left = (int)lround(detection->left), width = (int)lround(detection->right) - left;
    const int top = (int)lround(detection->top), height = (int)lround(detection->bottom) - top;
    fill(picture, left, top, width, dot, colour);
    fill(picture, left, top + height - dot, width, dot, colour);
    fill(picture, left, top, dot, height, colour);
    fill(picture, left + width - dot, top, dot, height, colour);

    const int length = (int)strnlen(caption, LONGEST_CAPTION);
    const int tab_width = (length * CELL + 1) * dot, tab_height = (GLYPH + 2) * dot;
    const int x = LAP_MAX(LAP_MIN(left, picture->width - tab_width), 0), y = LAP_MAX(top - tab_height, 0);
    fill(picture, x, y, tab_width, tab_height, colour);
    for (int i = 0; i < length; i++)
        draw_character(picture, x + (i * CELL + 1) * dot, y + dot, dot, caption[i]);
}
