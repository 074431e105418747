// Prints those of its arguments, such as aten::add, that are not operators that programs may call.
#include <stdio.h>

#include "import/executorch/frame.h"

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        if (!lap_has_kernel(argv[i])) puts(argv[i]);
    return 0;
}
