#include "tools/client/job_greeting.h"

#include <string.h>
#include <unistd.h>

#include "base/os/abstract_socket.h"
#include "base/os/procfs.h"
#include "proto/auth/token.h"
#include "proto/model/job_socket.h"

bool job_greeting_fetch(struct arena *arena, struct job_greeting *greeting)
{
    const char *name = getenv(JOB_SOCKET_VARIABLE);
    int fd = name ? abstract_connect(name, SOCK_SEQPACKET) : -1;
    struct ucred peer;

    *greeting = (struct job_greeting){0};
    if (fd < 0)
        return false;

    /*
     * Anyone can bind a free abstract name, so the peer must be an ancestor of this process. Inside
     * a sandbox the supervisor's pid reads as 0, and then its uid must be ours.
     */
    bool is_supervisor =
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
        (peer.pid ? procfs_descends(&(struct proc){.parent = getppid()}, peer.pid)
                  : peer.uid == getuid());
    uint8_t *packet = arena_alloc(arena, JOB_PACKET_MOST_BYTES);
    ssize_t size = is_supervisor ? recv(fd, packet, JOB_PACKET_MOST_BYTES, 0) : -1;

    close(fd);
    if (size < (ssize_t)sizeof(greeting->step))
        return false;
    greeting->supervisor = peer.pid;
    memcpy(&greeting->step, packet, sizeof(greeting->step));

    JobCredential *got = codec_unpack(
        arena, &job_credential__descriptor,
        blob_of(packet + sizeof(greeting->step), (size_t)size - sizeof(greeting->step)));

    if (got && got->user && got->delegated_key && got->ticket &&
        got->delegated_seed.len == KEY_BYTES && got->connection_seed.len == KEY_BYTES &&
        grid_is_well_formed(got->grid))
        greeting->credential = got;
    return true;
}
