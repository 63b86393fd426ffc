/* Starts an asynchronous read of a pipe, and does filler work until aio_error says that it is done.
 * Weak point: the awaited word holds EINPROGRESS, which does not look like a flag. */
#include <aio.h>
#include <errno.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    static char reply[8];
    static volatile unsigned filler[64];
    int ends[2];
    if (pipe(ends)) return 1;
    if (fork() == 0) {
        sleep(30);
        return write(ends[1], "ok", 2) != 2;
    }
    struct aiocb request = {.aio_fildes = ends[0], .aio_buf = reply, .aio_nbytes = sizeof reply};
    request.aio_sigevent.sigev_notify = SIGEV_NONE;
    if (aio_read(&request)) return 1;
    dprintf(1, "ready\n");
    while (aio_error(&request) == EINPROGRESS)
        for (int i = 0; i < 64; i++) filler[i]++;
    return wait(NULL) < 0 || aio_return(&request) != 2;
}
