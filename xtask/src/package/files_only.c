/* Linked into the static binary. Asked about a user or group that is not in /etc, static glibc loads the host's NSS
 * modules, and crashes in libnss_systemd. This keeps it to the files. */
#include <nss.h>

__attribute__((constructor)) static void use_only_files(void) {
    __nss_configure_lookup("passwd", "files");
    __nss_configure_lookup("group", "files");
    __nss_configure_lookup("initgroups", "files");
}
