#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process: runs the tests that /etc/tests names, and powers off.
/bin/busybox --install -s /bin
export PATH=/bin LOOPMON_BIN=/bin/loopmon LOOPMON_FIXTURES=/fixtures

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t devtmpfs devtmpfs /dev
mount -t tmpfs tmpfs /tmp
ip link set lo up
printf '%s\n' 'root:x:0:0::/:/bin/sh' 'nobody:x:65534:65534::/:/bin/false' >/etc/passwd
printf '%s\n' 'root:x:0:' 'nogroup:x:65534:' >/etc/group

xargs /target/debug/e2e --exact --test-threads=1 --color=never </etc/tests
echo "kernel taint: $(cat /proc/sys/kernel/tainted)"
poweroff -f
