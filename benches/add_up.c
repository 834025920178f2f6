/* The plainest loops that add up a range of a cached file as 16-bit numbers. They return -1 on failure. */

#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

static uint32_t add(const uint16_t *values, int64_t bytes) {
    uint32_t total = 0;
    for (int64_t i = 0; i < bytes / 2; i++) total += values[i];
    return total;
}

int64_t add_with_pread(const char *path, int64_t offset, int64_t length) {
    static uint16_t block[128 * 1024];
    int file = open(path, O_RDONLY);
    uint32_t total = 0;
    while (length > 0) {
        ssize_t got = pread(file, block, length < (int64_t)sizeof block ? (size_t)length : sizeof block, offset);
        if (got <= 0) break;
        total += add(block, got);
        offset += got;
        length -= got;
    }
    close(file);
    return length ? -1 : (int64_t)total;
}

/* The offset must be a multiple of the page size. */
int64_t add_with_mmap(const char *path, int64_t offset, int64_t length) {
    int file = open(path, O_RDONLY);
    void *map = mmap(0, length, PROT_READ, MAP_SHARED, file, offset);
    close(file);
    if (map == MAP_FAILED) return -1;
    uint32_t total = add(map, length);
    munmap(map, length);
    return total;
}
