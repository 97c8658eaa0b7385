/*
 * When a person's last login session ends, systemd-logind removes what they own in the node's
 * /dev/shm and /dev/mqueue, and their System V objects, even if a job is using them. So where it
 * would, a supervisor that runs as root gives the job its own of all three.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether logind is set to do that to this account. Its settings are read once. */
bool private_ipc_is_needed(uid_t uid);
/*
 * Moves the calling thread, and so the processes that it starts, into new namespaces. What the
 * node's /dev/shm holds by now stays reachable through links. It needs root, and without the right
 * to make namespaces, as in a container, it does nothing.
 */
void private_ipc_enter(uid_t uid);
/* Undoes that. The job's objects go with the last of its processes. */
void private_ipc_leave(void);
