/* Reads a pseudo-terminal's master side until a program opens the other side again and writes to it.
 * Weak point: the read fails with EIO meanwhile, which is taken to be final. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    if (master < 0 || grantpt(master) || unlockpt(master)) return 1;
    const char *port = ptsname(master);
    close(open(port, O_RDWR | O_NOCTTY));
    if (fork() == 0) {
        sleep(30);
        return write(open(port, O_RDWR | O_NOCTTY), "AT\n", 3) != 3;
    }
    dprintf(1, "ready\n");
    char line[16];
    while (read(master, line, sizeof line) <= 0) continue;
    return wait(NULL) < 0;
}
