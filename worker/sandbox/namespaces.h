/* Working inside a sandbox from outside it, by joining the namespaces of its init process. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum namespace_kind {
    NAMESPACE_OWNER, /* the user namespace that owns the others; joined only without root */
    NAMESPACE_MOUNT,
    NAMESPACE_IPC,
    NAMESPACE_NETWORK,
    NAMESPACE_PID,
    NAMESPACE_USER, /* a child of the owner, in which the job has no privilege */
    NAMESPACE_KINDS
};

struct namespaces {
    int fds[NAMESPACE_KINDS];
    bool is_rootless;
};

/* The functions in this header set errno on failure. */
bool namespaces_open(struct namespaces *namespaces, pid_t init);
void namespaces_close(struct namespaces *namespaces);

/*
 * Calls the function in a short-lived process that has joined the sandbox, and shares the caller's
 * memory and descriptors. A process with several threads cannot join by itself.
 */
bool namespaces_call(const struct namespaces *namespaces, void (*function)(void *), void *context);
/*
 * For use within namespaces_call. It is like vfork, but the function runs in the sandbox's pid
 * namespace as a child of the original caller, and must exec or exit. Returns -1 on failure.
 */
pid_t namespaces_spawn(int (*function)(void *), void *context);
/* The last step for a job's process, after which it cannot gain or use any privilege. */
bool namespaces_confine(const struct namespaces *namespaces);
/* Returns a new socket on the sandbox's network, or -1. */
int namespaces_socket(const struct namespaces *namespaces, int domain, int type);

/*
 * A process that has given up root can no longer join a sandbox. So it first starts a socket
 * source: a helper that stays on the sandbox's network under the given account, and makes sockets
 * on request until the returned descriptor is closed.
 */
int socket_source_start(pid_t init, uid_t uid, gid_t gid);
int socket_source_take(int source, int domain, int type);
