/* Watches a status file through a private, read-only mapping, until a child rewrites the file.
 * Weak point: the memory is neither shared nor writable, and yet it changes. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    int file = fileno(tmpfile());
    if (write(file, "W", 1) != 1) return 1;
    const volatile char *status = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, file, 0);
    if (status == MAP_FAILED) return 1;
    if (fork() == 0) {
        sleep(30);
        return pwrite(file, "D", 1, 0) != 1;
    }
    dprintf(1, "ready\n");
    unsigned long looks = 0;
    while (*status == 'W') looks++;
    printf("%lu looks\n", looks);
    return wait(NULL) < 0;
}
