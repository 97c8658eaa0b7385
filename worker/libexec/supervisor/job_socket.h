/*
 * The supervisor's end of the socket that proto/model/job_socket.h describes.
 *
 * The socket's name contains a TCP port, which the job gets as MASTER_PORT. Only one process can
 * bind a name, so no two supervisors on a machine choose the same port.
 */
#pragma once

#include <sys/socket.h>

#include "proto/model/codec.h"
#include "worker/ipc/status_file.h"

#define JOB_SOCKET_TYPE (SOCK_SEQPACKET | SOCK_NONBLOCK)
enum {
    JOB_SOCKET_MOST_VARIABLES = 3
};

struct job_socket {
    int fd; /* -1 while it is not listening */
    unsigned port;
    uint32_t steps; /* how many times this job has run srun */
    char variables[JOB_SOCKET_MOST_VARIABLES][48];
};

/* Call it for each job. Stores the job's variables at `envp`, and returns how many. */
size_t job_socket_open(struct job_socket *job_socket, bool with_port, char **envp);
/* Listens under the same name on `fd` instead, a new socket that may be on another network. */
void job_socket_move(struct job_socket *job_socket, int fd);
/* Accepts one connection. If it is from the job, sends the step's number and the credential. */
void job_socket_serve(struct job_socket *job_socket, uid_t job_uid, blob credential,
                      const struct status_credential *addition);
