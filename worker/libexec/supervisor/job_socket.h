/*
 * The supervisor's end of proto/model/job_socket.h. The socket is named after a TCP port, which so
 * is this supervisor's alone among all on the machine, and goes to its jobs as MASTER_PORT.
 */
#pragma once

#include "worker/ipc/supervisor.h"

#define COUNTER_SOCKET_TYPE (SOCK_SEQPACKET | SOCK_NONBLOCK)
enum {
    COUNTER_MOST_VARIABLES = 3
};

struct counter {
    int fd; /* -1 while it has none */
    unsigned port;
    uint32_t steps; /* of this job */
    char variables[COUNTER_MOST_VARIABLES][48];
};

/* For each job. Adds its variables at `envp`, and returns how many. */
size_t counter_open(struct counter *counter, bool with_port, char **envp);
/* Listens under the same name at `fd` instead, which is a new socket on any network. */
void counter_move(struct counter *counter, int fd);
/* Answers one caller. */
void counter_serve(struct counter *counter, uid_t job_uid, const void *credential, size_t size);
