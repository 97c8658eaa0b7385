#include "worker/libexec/sandbox/network.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <net/route.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/os/files.h"
#include "worker/libexec/sandbox/helper.h"

/* The digits in /proc/net/tcp for FIN_WAIT1, LAST_ACK and CLOSING, and for FIN_WAIT2. */
#define STATES_WITH_UNSENT_BYTES "49B"
#define STATES_AWAITING_THE_PEER "5"
enum {
    SOCKET_LIST_MOST_BYTES = 64 * 1024 * 1024,
    FLUSH_PAUSE_MS = 10,
    PEER_TIMEOUT_MS = 2000
};

struct addressing {
    struct ifaddrs *interfaces; /* the node's interfaces */
    int failed_errno;
};

static void set_address(struct sockaddr *target, in_addr_t address)
{
    memcpy(target, &(struct sockaddr_in){AF_INET, 0, {address}}, sizeof(struct sockaddr_in));
}

/*
 * Adds a route that rejects these addresses. Making an address local is not enough, since a socket
 * that is bound to the tap device would still reach the node.
 */
static bool add_reject_route(int fd, in_addr_t address, in_addr_t mask)
{
    struct rtentry route = {.rt_flags = RTF_UP | RTF_REJECT};

    set_address(&route.rt_dst, address);
    set_address(&route.rt_genmask, mask);
    return ioctl(fd, SIOCADDRT, &route) == 0 || errno == EEXIST;
}

static bool add_to_loopback(int fd, in_addr_t address, unsigned number)
{
    struct ifreq alias = {0}, mask;

    snprintf(alias.ifr_name, sizeof(alias.ifr_name), "lo:%u", number);
    mask = alias;
    set_address(&alias.ifr_addr, address);
    set_address(&mask.ifr_netmask, INADDR_NONE);
    return ioctl(fd, SIOCSIFADDR, &alias) == 0 && ioctl(fd, SIOCSIFNETMASK, &mask) == 0;
}

static void take_over_addresses(void *context)
{
    struct addressing *addressing = context;
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    unsigned count = 0;
    /* A cloud serves the machine's credentials at a link-local address. */
    bool is_done = add_reject_route(fd, inet_addr("127.0.0.0"), inet_addr("255.0.0.0")) &&
                   add_reject_route(fd, inet_addr("169.254.0.0"), inet_addr("255.255.0.0"));

    for (struct ifaddrs *each = addressing->interfaces; each && is_done; each = each->ifa_next) {
        if (!each->ifa_addr || each->ifa_addr->sa_family != AF_INET)
            continue;

        in_addr_t address = ((struct sockaddr_in *)each->ifa_addr)->sin_addr.s_addr;

        /* If two interfaces share an address, it already exists the second time. */
        is_done = ntohl(address) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET ||
                  ((add_to_loopback(fd, address, ++count) || errno == EEXIST) &&
                   add_reject_route(fd, address, INADDR_NONE));
    }
    addressing->failed_errno = is_done ? 0 : errno;
    close_once(&fd);
}

static bool start_slirp(const struct namespaces *namespaces, int alive_fd, struct error *error)
{
    /* slirp4netns's own sandbox takes root's privileges away. Without root it has none to lose. */
    char *argv[] = {"slirp4netns",
                    "--configure",
                    "--mtu=65520",
                    "--cidr",
                    NETWORK_RANGE,
                    "--disable-host-loopback",
                    "--enable-seccomp",
                    "--exit-fd=3",
                    "--ready-fd=4",
                    "--netns-type=path",
                    namespaces->is_rootless ? "--userns-path=/proc/self/fd/6" : "--enable-sandbox",
                    "/proc/self/fd/5",
                    "tap0",
                    NULL};
    struct helper slirp;
    int ready[2];

    if (pipe2(ready, O_CLOEXEC) != 0)
        return FAIL(error, "cannot make a pipe: %s", strerror(errno));

    int fds[] = {-1,
                 -1,
                 -1,
                 alive_fd,
                 ready[1],
                 namespaces->fds[NAMESPACE_NETWORK],
                 namespaces->fds[NAMESPACE_OWNER]};
    /* slirp4netns's sandbox mounts over /tmp, which would reach the node if /tmp is shared. */
    bool is_started =
        helper_start(&slirp, argv, fds, ARRAY_LEN(fds), !namespaces->is_rootless, error);

    close(ready[1]);
    is_started = is_started && helper_await(&slirp, ready[0], error);
    close(ready[0]);
    return is_started;
}

bool network_start(const struct namespaces *namespaces, int alive_fd, struct error *error)
{
    struct addressing addressing = {0};

    if (getifaddrs(&addressing.interfaces) != 0)
        return FAIL(error, "cannot list the node's addresses: %s", strerror(errno));
    if (!namespaces_call(namespaces, take_over_addresses, &addressing))
        addressing.failed_errno = errno;
    freeifaddrs(addressing.interfaces);
    if (addressing.failed_errno)
        return FAIL(error, "cannot set up its network: %s", strerror(addressing.failed_errno));
    return start_slirp(namespaces, alive_fd, error);
}

/* Whether a connection to another machine is in one of these states. */
static bool has_connection_in(const char *states)
{
    static const char *const lists[] = {"/proc/net/tcp", "/proc/net/tcp6"};
    struct path pattern =
        path_format("*%08X:???? *:???? 0[%s] *", inet_addr(NETWORK_OWN_ADDRESS), states);
    bool found = false;

    for (size_t i = 0; i < ARRAY_LEN(lists) && !found; i++) {
        struct buffer text = {0};
        struct error error;

        file_read(lists[i], SOCKET_LIST_MOST_BYTES, &text, &error);
        for (char *rest = text.data, *line; !found && (line = strsep(&rest, "\n"));)
            found = fnmatch(pattern.text, line, 0) == 0;
        buffer_free(&text);
    }
    return found;
}

/* slirp4netns may hold the last bytes until the peer has closed, which not every peer does. */
void network_flush(int stop_fd)
{
    for (int waited_ms = 0; waited_ms < PEER_TIMEOUT_MS &&
                            has_connection_in(STATES_WITH_UNSENT_BYTES STATES_AWAITING_THE_PEER) &&
                            poll(&(struct pollfd){stop_fd, POLLIN}, 1, FLUSH_PAUSE_MS) == 0;)
        waited_ms = has_connection_in(STATES_WITH_UNSENT_BYTES) ? 0 : waited_ms + FLUSH_PAUSE_MS;
}
