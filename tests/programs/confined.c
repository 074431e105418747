// confined PROGRAM ARGUMENT... runs a daemon where nothing outside can reach it: in a network of its own,
// which has only loopback, and without the sockets between a virtual machine and its host, which ignore
// networks.
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool put(const char *path, const char *format, unsigned id) {
    FILE *file = fopen(path, "w");
    return file && (fprintf(file, format, id, id) > 0) + (fclose(file) == 0) == 2;
}

// Any user but root needs a user namespace for that, and keeps the same ids in it.
static bool leave_network(void) {
    const unsigned user = geteuid(), group = getegid();
    if (user == 0) return unshare(CLONE_NEWNET) == 0;
    return unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 && put("/proc/self/uid_map", "%u %u 1", user) &&
           put("/proc/self/setgroups", "deny", 0) && put("/proc/self/gid_map", "%u %u 1", group);
}

static bool start_loopback(void) {
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    return ioctl(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), SIOCSIFFLAGS, &request) == 0;
}

static bool forbid_vsock(void) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AF_VSOCK, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0 && socket(AF_VSOCK, SOCK_STREAM, 0) < 0 &&
           errno == EPERM;
}

int main(int argc, char **argv) {
    if (argc > 1 && leave_network() && start_loopback() && forbid_vsock()) execvp(argv[1], argv + 1);
    perror("confined");
    return 1;
}
