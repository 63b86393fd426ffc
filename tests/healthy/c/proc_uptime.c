/* Waits for 30 seconds of uptime by reading /proc/uptime again and again.
 * Weak point: its clock is a file, which nobody has open for writing. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static long uptime(int file) {
    char text[64] = "";
    if (pread(file, text, sizeof text - 1, 0) <= 0) exit(1);
    return atol(text);
}

int main(void) {
    int file = open("/proc/uptime", O_RDONLY);
    long deadline = uptime(file) + 30;
    dprintf(1, "ready\n");
    while (uptime(file) < deadline) continue;
}
