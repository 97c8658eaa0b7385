#include "worker/libexec/supervisor/job_socket.h"

#include <netinet/in.h>
#include <unistd.h>

#include "base/os/abstract_socket.h"
#include "base/os/procfs.h"
#include "proto/model/job_socket.h"

/* Below the ports that the kernel gives out, and below PyTorch's own defaults. */
enum {
    FIRST_PORT = 20000,
    PORT_COUNT = 9000,
    MOST_TRIES = 2000,
    MOST_CALLERS = 256
};

static bool port_is_free(unsigned port)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port)};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool is_free = fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0;

    close_once(&fd);
    return is_free;
}

void counter_move(struct counter *counter, int fd)
{
    close_once(&counter->fd);
    counter->fd = abstract_bind_socket(fd, counter->variables[0] + strlen(JOB_SOCKET_VARIABLE "="));
    if (counter->fd >= 0 && listen(counter->fd, MOST_CALLERS) != 0)
        close_once(&counter->fd);
}

static void move_on(struct counter *counter)
{
    counter->port = counter->port ? counter->port - FIRST_PORT : (unsigned)getpid();
    counter->port = FIRST_PORT + (counter->port + 1) % PORT_COUNT;
    snprintf(counter->variables[0], sizeof(counter->variables[0]),
             JOB_SOCKET_VARIABLE "=gpool-job-%u", counter->port);
    snprintf(counter->variables[1], sizeof(counter->variables[1]), "MASTER_PORT=%u", counter->port);
    /* torchrun reads only this one. */
    snprintf(counter->variables[2], sizeof(counter->variables[2]), "PET_MASTER_PORT=%u",
             counter->port);
    counter_move(counter, socket(AF_UNIX, COUNTER_SOCKET_TYPE | SOCK_CLOEXEC, 0));
}

size_t counter_open(struct counter *counter, bool with_port, char **envp)
{
    int tries = 0;

    counter->steps = 0;
    while ((counter->fd < 0 || !port_is_free(counter->port)) && ++tries < MOST_TRIES)
        move_on(counter);

    size_t count = counter->fd < 0                   ? 0
                   : with_port && tries < MOST_TRIES ? COUNTER_MOST_VARIABLES
                                                     : 1;

    for (size_t i = 0; i < count; i++)
        envp[i] = counter->variables[i];
    return count;
}

void counter_serve(struct counter *counter, uid_t job_uid, const void *credential, size_t size)
{
    int fd = accept4(counter->fd, NULL, NULL, SOCK_CLOEXEC);
    struct ucred peer;
    struct proc caller;

    if (fd >= 0 &&
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
        peer.uid == job_uid && proc_read(peer.pid, &caller) && proc_descends(&caller, getpid())) {
        struct iovec parts[] = {{&counter->steps, sizeof(counter->steps)},
                                {(void *)credential, size}};

        sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = ARRAY_LEN(parts)},
                MSG_NOSIGNAL | MSG_DONTWAIT);
        counter->steps += strcmp(caller.name, STEP_PROGRAM) == 0;
    }
    close_once(&fd);
}
