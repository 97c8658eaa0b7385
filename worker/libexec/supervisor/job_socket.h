/*
 * The supervisor's end of proto/model/job_socket.h. The socket is named after a TCP port, which so
 * is this supervisor's alone among all on the machine, and goes to its jobs as MASTER_PORT.
 */
#pragma once

#include <sys/socket.h>

#include "proto/model/codec.h"

#define JOB_SOCKET_TYPE (SOCK_SEQPACKET | SOCK_NONBLOCK)
enum {
    JOB_SOCKET_MOST_VARIABLES = 3
};

struct job_socket {
    int fd; /* -1 while it has none */
    unsigned port;
    uint32_t steps; /* of this job */
    char variables[JOB_SOCKET_MOST_VARIABLES][48];
};

/* For each job. Adds its variables at `envp`, and returns how many. */
size_t job_socket_open(struct job_socket *job_socket, bool with_port, char **envp);
/* Listens under the same name at `fd` instead, which is a new socket on any network. */
void job_socket_move(struct job_socket *job_socket, int fd);
/* Answers one caller. */
void job_socket_serve(struct job_socket *job_socket, uid_t job_uid, blob credential);
