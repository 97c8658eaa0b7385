#include "worker/libexec/supervisor/job_socket.h"

#include <netinet/in.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/os/abstract_socket.h"
#include "base/os/files.h"
#include "base/os/procfs.h"
#include "proto/model/job_socket.h"

/* The range lies below the kernel's ephemeral ports, and below PyTorch's default ports. */
enum {
    FIRST_PORT = 20000,
    PORT_COUNT = 9000,
    MOST_TRIES = 2000,
    MOST_COPIES = 20,
    BACKLOG = 256
};

static bool port_is_free(unsigned port)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port)};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool is_free = fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0;

    close_once(&fd);
    return is_free;
}

void job_socket_move(struct job_socket *job_socket, int fd)
{
    close_once(&job_socket->fd);
    job_socket->fd =
        abstract_bind_socket(fd, job_socket->variables[0] + strlen(JOB_SOCKET_VARIABLE "="));
    if (job_socket->fd >= 0 && listen(job_socket->fd, BACKLOG) != 0)
        close_once(&job_socket->fd);
}

static void try_next_port(struct job_socket *job_socket)
{
    job_socket->port = job_socket->port ? job_socket->port - FIRST_PORT : (unsigned)getpid();
    job_socket->port = FIRST_PORT + (job_socket->port + 1) % PORT_COUNT;
    snprintf(job_socket->variables[0], sizeof(job_socket->variables[0]),
             JOB_SOCKET_VARIABLE "=gpool-job-%u", job_socket->port);
    snprintf(job_socket->variables[1], sizeof(job_socket->variables[1]), "MASTER_PORT=%u",
             job_socket->port);
    /* torchrun ignores MASTER_PORT, and reads this variable. */
    snprintf(job_socket->variables[2], sizeof(job_socket->variables[2]), "PET_MASTER_PORT=%u",
             job_socket->port);
    job_socket_move(job_socket, socket(AF_UNIX, JOB_SOCKET_TYPE | SOCK_CLOEXEC, 0));
}

size_t job_socket_open(struct job_socket *job_socket, bool with_port, char **envp)
{
    int tries = 0;

    job_socket->steps = 0;
    while ((job_socket->fd < 0 || !port_is_free(job_socket->port)) && ++tries < MOST_TRIES)
        try_next_port(job_socket);

    size_t count = job_socket->fd < 0                ? 0
                   : with_port && tries < MOST_TRIES ? JOB_SOCKET_MOST_VARIABLES
                                                     : 1;

    for (size_t i = 0; i < count; i++)
        envp[i] = job_socket->variables[i];
    return count;
}

/* Returns the addition's length, or 0 if the worker has stopped in the middle of writing it. */
static size_t copy_addition(const struct status_credential *addition, uint8_t *out)
{
    for (int tries = 0; tries < MOST_COPIES; tries++, poll(NULL, 0, 1)) {
        uint32_t writes = addition->writes;
        size_t len = MIN(addition->len, sizeof(addition->bytes));

        memcpy(out, addition->bytes, len);
        atomic_thread_fence(memory_order_acquire);
        if (!len || (writes % 2 == 0 && writes == addition->writes))
            return len;
    }
    return 0;
}

void job_socket_serve(struct job_socket *job_socket, uid_t job_uid, blob credential,
                      const struct status_credential *addition)
{
    uint8_t added[sizeof(addition->bytes)];
    int fd = accept4(job_socket->fd, NULL, NULL, SOCK_CLOEXEC);
    struct ucred peer;
    struct proc caller;

    if (fd >= 0 &&
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
        peer.uid == job_uid && procfs_read(peer.pid, &caller) &&
        procfs_descends(&caller, getpid())) {
        struct iovec parts[] = {{&job_socket->steps, sizeof(job_socket->steps)},
                                {credential.data, credential.len},
                                {added, copy_addition(addition, added)}};

        sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = ARRAY_LEN(parts)},
                MSG_NOSIGNAL | MSG_DONTWAIT);
        job_socket->steps += strcmp(caller.name, STEP_PROGRAM) == 0;
    }
    close_once(&fd);
}
