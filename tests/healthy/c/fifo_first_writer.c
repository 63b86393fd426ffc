/* Reads a FIFO without blocking, until its first writer turns up.
 * Weak point: the read returns end of file, which is taken to be final. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    char path[32], command;
    snprintf(path, sizeof path, "control-%d", getpid());
    if (mkfifo(path, 0600)) return 1;
    if (fork() == 0) {
        sleep(30);
        return write(open(path, O_WRONLY), "q", 1) != 1;
    }
    int fifo = open(path, O_RDONLY | O_NONBLOCK);
    dprintf(1, "ready\n");
    while (read(fifo, &command, 1) != 1) continue;
    unlink(path);
    return wait(NULL) < 0;
}
