#include "backend/cpu/pack/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/arith.h"

lap_status lap_pages_reserve(lap_pages *pages, size_t bytes, lap_page_size size, lap_error *error) {
    if (bytes <= pages->bytes) return LAP_OK;
    void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return LAP_FAIL(error, LAP_ERROR_MEMORY,
                        "out of memory for another %zu MiB; try a shorter context or a smaller model",
                        lap_div_up(bytes, LAP_MIB));
#ifdef MADV_HUGEPAGE
    madvise(data, bytes, size == LAP_PAGES_HUGE ? MADV_HUGEPAGE : MADV_NOHUGEPAGE); // only a hint
#else
    (void)size;
#endif
    lap_pages_free(pages);
    *pages = (lap_pages){data, bytes};
    return LAP_OK;
}

void lap_pages_free(lap_pages *pages) {
    if (pages->data) munmap(pages->data, pages->bytes);
    *pages = (lap_pages){0};
}

void lap_pages_discard(void *part, size_t bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), head = (page - (uintptr_t)part % page) % page;
    if (bytes > head) madvise((char *)part + head, (bytes - head) / page * page, MADV_DONTNEED);
}
