/*
 * When a user's last login session ends, systemd-logind removes what they own in the node's
 * /dev/shm and /dev/mqueue, and their System V objects, even if a job is using them. On a node
 * where it would do so, a supervisor that runs as root gives the job private versions of all three.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether logind is set to remove this account's objects. Its settings are read once. */
bool private_ipc_is_needed(uid_t uid);
/*
 * Moves the calling thread, and so the processes that it starts, into new mount and IPC namespaces.
 * What the node's /dev/shm already holds stays reachable through links. It needs root, and does
 * nothing without the right to make namespaces, as in a container.
 */
void private_ipc_enter(uid_t uid);
/* Returns to the node's namespaces. The job's objects are removed when its last process ends. */
void private_ipc_leave(void);
