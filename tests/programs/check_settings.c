// Gives lap_model_check_settings a file's first SIZE bytes, for each SIZE, and prints "ok" or the message.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lapilli/model.h"
#include "os/file.h"

int main(int argc, char **argv) {
    lap_file file;
    if (argc < 2 || lap_file_map(argv[1], &file, NULL) != LAP_OK) return 2;
    for (int i = 2; i < argc; i++) {
        size_t size = strtoul(argv[i], NULL, 10);
        void *copy = size <= file.size ? malloc(size ? size : 1) : NULL; // so that sanitizers see its end
        if (!copy) return 2;
        memcpy(copy, file.data, size);
        lap_error error;
        puts(lap_model_check_settings(copy, size, &error) == LAP_OK ? "ok" : error.message);
        free(copy);
    }
    lap_file_unmap(&file);
    return 0;
}
