#include "worker/libexec/tunnel/task_route.h"

#include <errno.h>
#include <ifaddrs.h>
#include <linux/if.h>
#include <sodium.h>
#include <string.h>

#include "base/clock.h"
#include "base/os/files.h"
#include "proto/tasks/listener.h"
#include "proto/tasks/udp_port.h"
#include "worker/ipc/gateway.h"

#define FIRST_PAUSE_US (2 * MILLISECOND_US)
#define LONGEST_PAUSE_US (200 * MILLISECOND_US)
#define DRAIN_TIMEOUT_US (5 * SECOND_US)

void task_route_ask(struct task_route_request *request, const struct tunnel_helper_request *config,
                    struct tunnel *tunnel, uint32_t stream_id, const StreamRequest *asked)
{
    const struct tunnel_helper_service *service = &config->service;
    const char *refusal = !*service->name || strcmp(service->name, asked->service) != 0
                              ? "the job is no replica of that service"
                          : request->was_made ? "a tunnel may ask for only one route"
                          : !service->grant_s ? "the broker gave the access token no lifetime"
                          : asked->transport == TRANSPORT__TRANSPORT_DATAGRAMS && !service->port
                              ? service->why_no_port.text
                              : NULL;

    if (refusal)
        tunnel_send_close(tunnel, stream_id, EXIT_FAILURE, refusal);
    else
        *request = (struct task_route_request){asked->transport, stream_id, true, FIRST_PAUSE_US};
}

/* The address of the AF_XDP interface comes first, so that the client tries it first. */
static void list_addresses(TaskRoute *task_route, const char *interface)
{
    struct ifaddrs *all = NULL;

    getifaddrs(&all);
    for (int round = 0; round < 2; round++)
        for (const struct ifaddrs *each = all; each; each = each->ifa_next)
            if (each->ifa_addr && each->ifa_addr->sa_family == AF_INET &&
                (each->ifa_flags & (IFF_LOWER_UP | IFF_LOOPBACK)) == IFF_LOWER_UP &&
                (strcmp(each->ifa_name, interface) != 0) == round &&
                task_route->n_addresses < PORT_MOST_ADDRESSES)
                task_route->addresses[task_route->n_addresses++] =
                    ntohl(((const struct sockaddr_in *)each->ifa_addr)->sin_addr.s_addr);
    if (all)
        freeifaddrs(all);
}

static bool open_transport(const struct task_route_request *request,
                           const struct tunnel_helper_request *config, struct tunnel *tunnel)
{
    const struct tunnel_helper_service *service = &config->service;
    struct gateway_request made = {
        .grant = access_token_make(&service->key, clock_steady_us() + service->grant_s * SECOND_US),
        .job_id = config->job_id};
    uint32_t addresses[PORT_MOST_ADDRESSES];
    TaskRoute task_route = TASK_ROUTE__INIT;
    struct arena arena = {0};

    task_route.grant = blob_of(&made.grant, sizeof(made.grant));
    task_route.grant_s = service->grant_s;
    if (request->transport == TRANSPORT__TRANSPORT_DATAGRAMS) {
        randombytes_buf(&made.secret, sizeof(made.secret));
        task_route.reliable_udp_secret = blob_of(&made.secret, sizeof(made.secret));
        task_route.addresses = addresses;
        task_route.port = service->port;
        if (!service->is_on_loopback)
            list_addresses(&task_route, service->interface);
        if (send(TUNNEL_HELPER_GATEWAY_FD, &made, sizeof(made), MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
            return false;
    } else if (request->transport == TRANSPORT__TRANSPORT_TUNNEL) {
        int fd = task_listener_dial(&made.grant, -1);

        if (fd < 0 || !tunnel_add(tunnel, request->stream_id, STREAM_TASKS, fd, fd)) {
            close_once(&fd);
            return false;
        }
    }
    tunnel_send(tunnel, TUNNEL_OPEN, request->stream_id, codec_pack(&arena, &task_route));
    arena_free(&arena);
    return true;
}

int64_t task_route_poll(struct task_route_request *request,
                        const struct tunnel_helper_request *config, struct tunnel *tunnel)
{
    if (!request->transport)
        return NEVER_US;

    struct task_listener_name listener = service_listener(&config->service.key);

    if (!task_listener_is_open(&listener)) {
        request->pause_us = MIN(request->pause_us + request->pause_us / 4, LONGEST_PAUSE_US);
        return clock_steady_us() + request->pause_us;
    }
    if (!open_transport(request, config, tunnel))
        tunnel_send_close(tunnel, request->stream_id, EXIT_FAILURE, strerror(errno));
    request->transport = TRANSPORT__TRANSPORT_NONE;
    return NEVER_US;
}

static bool carries_tasks(const struct tunnel *tunnel)
{
    VEC_EACH (stream, tunnel->streams)
        if ((*stream)->kind == STREAM_TASKS)
            return true;
    return false;
}

/* The user disconnects first, since closing the connection here could lose its last frames. */
void task_route_drain(struct tunnel *tunnel)
{
    for (int64_t until_us = clock_steady_us() + DRAIN_TIMEOUT_US;
         !tunnel->is_over && carries_tasks(tunnel) && clock_steady_us() < until_us;)
        tunnel_step(tunnel, (zmq_pollitem_t[]){{.fd = -1}, {.fd = -1}}, until_us);
}
