#include "base/os/loopback.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/os/files.h"

enum {
    MOST_WAITING = 128
};

int loopback_listen(uint16_t *port)
{
    struct sockaddr_in address = {AF_INET, htons(*port), {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0)
        return -1;
    /* SO_REUSEADDR keeps a connection that has just closed from blocking the port. */
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, (struct sockaddr *)&address, sizeof(address)) != 0 ||
        listen(fd, MOST_WAITING) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) != 0)
        close_once(&fd);
    *port = ntohs(address.sin_port);
    return fd;
}

bool loopback_peer_is_own(const struct sockaddr_in *peer, uint16_t local_port)
{
    static const char *const tables[] = {"/proc/net/tcp", "/proc/net/tcp6"};
    enum {
        NEAR_FIELD = 1,
        FAR_FIELD,
        UID_FIELD = 7,
        INODE_FIELD = 9
    };
    char line[512], near[16], far[16];
    bool found = false;

    snprintf(near, sizeof(near), "%08X:%04X", peer->sin_addr.s_addr, ntohs(peer->sin_port));
    snprintf(far, sizeof(far), "%08X:%04X", htonl(INADDR_LOOPBACK), local_port);
    for (size_t i = 0; i < ARRAY_LEN(tables) && !found; i++) {
        FILE *table = fopen(tables[i], "re");

        while (table && !found && fgets(line, sizeof(line), table)) {
            char *fields[INODE_FIELD + 1] = {0}, *rest = NULL;

            for (size_t at = 0; at <= INODE_FIELD; at++)
                fields[at] = strtok_r(at ? NULL : line, " ", &rest);
            /* A socket that its owner has closed has no inode, and is listed as root's. */
            found = fields[INODE_FIELD] && strstr(fields[NEAR_FIELD], near) &&
                    strstr(fields[FAR_FIELD], far) &&
                    strtoul(fields[UID_FIELD], NULL, 10) == geteuid() &&
                    strtoul(fields[INODE_FIELD], NULL, 10);
        }
        if (table)
            fclose(table);
    }
    return found;
}
