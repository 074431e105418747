// The table of program formats: files that hold a model's computation, where a checkpoint has only weights.
//
// A new format needs its reader in format/, a folder under import/ that defines the lap_program_format
// lap_NAME_format, and a row here. The table is a macro because import/formats.c reads it too, while code
// below import/ must recognise programs as well, such as the search for a model's tokenizer.
#ifndef LAP_FORMAT_PROGRAMS_H
#define LAP_FORMAT_PROGRAMS_H

#include "base/cursor.h"

// X(NAME, the ending of its files, what messages call one, the reader's test of a file's first bytes)
#define LAP_PROGRAM_FORMATS(X)                                        \
    X(executorch, ".pte", "an ExecuTorch program", lap_pte_has_magic) \
    X(tflite, ".tflite", "a LiteRT model", lap_tflite_has_magic)      \
    X(onnx, ".onnx", "an ONNX model", lap_onnx_has_magic)

enum { LAP_NO_PROGRAM = -1 };

// These give the index of a row, or LAP_NO_PROGRAM.
int lap_program_by_magic(lap_region file);
int lap_program_by_ending(const char *path);

const char *lap_program_ending(size_t row); // NULL past the last

#endif
