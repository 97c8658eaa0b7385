#include "tools/tasks/replica_set.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/log.h"
#include "proto/model/job_spec.h"
#include "proto/tasks/listener.h"
#include "tools/client/client.h"

#define FIRST_PAUSE_US (20 * MILLISECOND_US)
#define LONGEST_PAUSE_US (2 * SECOND_US)
/* Once every replica is reached, listing them can only find new ones, so it is done rarely. */
#define ALL_REACHED_PAUSE_US (10 * SECOND_US)
#define LOG_WAIT_AFTER_US (2 * SECOND_US)
enum {
    MOST_ROUTE_CALLS = 32,
    MOST_FAILURES = 5
};

const char *const task_link_names[] = {"auto", "ring", "xdp", "udp", "zmq"};

static void cancel_call(struct replica_set *set, struct broker_call **call)
{
    if (!*call)
        return;
    broker_call_cancel(*call);
    VEC_PUSH(set->cancelled_calls, *call);
    *call = NULL;
}

static void list_soon(struct replica_set *set)
{
    set->list_pause_us = FIRST_PAUSE_US;
    set->list_us = MIN(set->list_us, clock_steady_us() + FIRST_PAUSE_US);
    set->due_us = 0;
}

static void note_failure(struct replica *replica, const char *cause, bool is_permanent)
{
    error_set(&replica->last_error, "%s", cause);
    replica->failures = is_permanent ? MOST_FAILURES : MIN(replica->failures + 1, MOST_FAILURES);
    replica->request_us = clock_steady_us() + (2 * FIRST_PAUSE_US << replica->failures);
}

/*
 * Records that a link has failed. With "auto", the next kind of link is tried at once.
 * `is_permanent` means that another try would surely fail too.
 */
static void note_link_failure(struct replica_set *set, struct replica *replica, enum task_link link,
                              const char *cause, bool is_permanent)
{
    if (set->wanted || link == TASK_LINK_ZMQ) {
        note_failure(replica, cause, is_permanent);
    } else {
        replica->failed_links |= 1U << link;
        replica->request_us = 0;
    }
    set->due_us = 0;
}

/*
 * "auto" sends no datagrams between sites, where they would mostly meet a firewall, or reach
 * another host with the same private address.
 */
static bool may_use(const struct replica_set *set, const struct replica *replica,
                    enum task_link link)
{
    if (set->wanted)
        return set->wanted == link;
    return !(replica->failed_links & 1U << link) &&
           (link != TASK_LINK_XDP || (set->interface && !set->lacks_xdp)) &&
           (link == TASK_LINK_RING || link == TASK_LINK_ZMQ || replica->is_of_own_site);
}

static struct udp_port *port_for(struct replica_set *set, enum task_link link, struct error *error)
{
    struct udp_port port;

    if (set->ports[link])
        return set->ports[link];

    int socket = udp_port_bind(&(struct sockaddr_in){AF_INET}, error);

    if (socket < 0 ||
        !udp_port_open(&port, socket, link == TASK_LINK_XDP ? set->interface : NULL, error))
        return NULL;
    set->ports[link] = xcalloc(1, sizeof(port));
    *set->ports[link] = port;
    return set->ports[link];
}

static struct task_stream *dial_datagrams(struct replica_set *set, enum task_link link,
                                          const struct broker_call *call, struct error *error)
{
    const TaskRoute *task_route = call->task_route;
    struct sockaddr_in addresses[PORT_MOST_ADDRESSES];
    size_t count = call->is_on_this_host ? 1 : MIN(task_route->n_addresses, PORT_MOST_ADDRESSES);

    if (link == TASK_LINK_XDP && call->is_on_this_host) {
        error_set(error, "it runs on this host, so xdp has no network interface to use");
        return NULL;
    }
    if (!count) {
        error_set(error,
                  "its node has no IPv4 address that others can reach, or the grid is on loopback");
        return NULL;
    }
    for (size_t i = 0; i < count; i++)
        addresses[i] = (struct sockaddr_in){
            AF_INET,
            htons((uint16_t)task_route->port),
            {htonl(call->is_on_this_host ? INADDR_LOOPBACK : task_route->addresses[i])}};

    struct udp_port *port = port_for(set, link, error);

    if (!port && link == TASK_LINK_XDP && !set->lacks_xdp) {
        set->lacks_xdp = true;
        log_line("warning: %s", error->text);
    }
    return port
               ? udp_port_dial(
                     port, (const struct reliable_udp_secret *)task_route->reliable_udp_secret.data,
                     addresses, count)
               : NULL;
}

static enum task_link link_of(const struct replica_set *set, const struct replica *replica,
                              Transport transport)
{
    return transport == TRANSPORT__TRANSPORT_RING     ? TASK_LINK_RING
           : transport == TRANSPORT__TRANSPORT_TUNNEL ? TASK_LINK_ZMQ
           : may_use(set, replica, TASK_LINK_XDP)     ? TASK_LINK_XDP
                                                      : TASK_LINK_UDP;
}

static void open_route(struct replica_set *set, struct replica *replica, int64_t now_us)
{
    struct broker_call *call = replica->call;
    const struct access_token *grant = (const struct access_token *)call->task_route->grant.data;
    enum task_link link = link_of(set, replica, call->transport);
    struct error error;
    struct task_stream *stream = link == TASK_LINK_RING  ? task_listener_dial_ring(grant, &error)
                                 : link == TASK_LINK_ZMQ ? task_stream_of_socket(call->socket)
                                                         : dial_datagrams(set, link, call, &error);

    if (!stream) {
        note_link_failure(set, replica, link, error.text, link != TASK_LINK_RING);
        return;
    }
    replica->pending = xcalloc(1, sizeof(*replica->pending));
    *replica->pending =
        (struct route){{stream},
                       .replica = replica,
                       .link = link,
                       .proof = grant->proof,
                       .renew_us = now_us + call->task_route->grant_s * SECOND_US / 2};
    stream->awaits_reply = true;
    VEC_PUSH(set->routes, replica->pending);
    if (link == TASK_LINK_ZMQ) {
        call->socket = -1;
        replica->pending->call = call;
        replica->call = NULL;
    }
}

static void handle_route_call(struct replica_set *set, struct replica *replica, int64_t now_us)
{
    const struct broker_call *call = replica->call;

    if (call->outcome == BROKER_CALL_DONE) {
        open_route(set, replica, now_us);
    } else if (call->outcome == BROKER_CALL_TRANSPORT_CLOSED) {
        note_link_failure(set, replica, link_of(set, replica, call->transport), call->error.text,
                          call->transport != TRANSPORT__TRANSPORT_TUNNEL);
    } else if (call->outcome == BROKER_CALL_FAILED) {
        note_failure(replica, call->error.text, false);
    } else {
        replica->is_running = false;
        list_soon(set);
    }
    cancel_call(set, &replica->call);
}

void replica_set_activate_route(struct replica_set *set, struct route *route)
{
    struct replica *replica = route->replica;

    replica->current = route;
    replica->pending = NULL;
    replica->load.is_reachable = true;
    replica->failures = replica->failed_links = 0;
    replica->request_us = route->renew_us;
    set->log_wait_us = NEVER_US;
    set->due_us = 0;
}

void replica_set_close_route(struct replica_set *set, size_t index, enum route_end end)
{
    struct route *route = set->routes.items[index];
    struct replica *replica = route->replica;
    bool has_datagrams = route->link == TASK_LINK_XDP || route->link == TASK_LINK_UDP;

    if (route == replica->pending) {
        replica->pending = NULL;
        note_link_failure(
            set, replica, route->link,
            has_datagrams && end == ROUTE_END_LINK_BROKE
                ? "its node does not answer over UDP; a firewall or NAT may be in the way"
                : "its executor did not accept the connection; it may have too many",
            has_datagrams && end == ROUTE_END_LINK_BROKE);
    } else if (route == replica->current) {
        replica->current = NULL;
        replica->load.is_reachable = false;
        replica->request_us = set->due_us = 0;
        if (end == ROUTE_END_LOADING)
            replica->request_us = clock_steady_us() + LONGEST_PAUSE_US;
        if (end == ROUTE_END_LINK_BROKE)
            note_link_failure(set, replica, route->link, "the link has broken", false);
        if (end == ROUTE_END_REPLICA_DIED) {
            replica->is_running = replica->load.is_warm = false;
            list_soon(set);
        }
        if ((end == ROUTE_END_REPLICA_DIED || end == ROUTE_END_LINK_BROKE) && set->is_verbose)
            log_line(end == ROUTE_END_REPLICA_DIED
                         ? "replica %" PRIu64 " has left its %s link; its tasks are sent again"
                         : "replica %" PRIu64 ": the %s link has broken; its tasks are sent again",
                     replica->job_id, task_link_names[route->link]);
    }
    framer_free(&route->framer);
    cancel_call(set, &route->call);
    free(route);
    VEC_DROP(set->routes, index);
}

static struct replica *replica_of(struct replica_set *set, uint64_t job_id)
{
    VEC_EACH (each, set->replicas)
        if ((*each)->job_id == job_id)
            return *each;

    struct replica *replica = xcalloc(1, sizeof(*replica));

    replica->job_id = job_id;
    VEC_PUSH(set->replicas, replica);
    VEC_PUSH(set->loads, &replica->load);
    return replica;
}

static void note_listed(struct replica_set *set, const JobInfo *job, const char *own_site)
{
    const JobRecord *record = job->record;

    if (job_state_is_final(record->state)) {
        error_set(&set->no_replica_reason,
                  "every replica of %s has ended, job %" PRIu64 " as %s%s%s; see 'gpool logs "
                  "%" PRIu64 "'",
                  set->service, job->id, job_state_name(record->state), *record->reason ? ": " : "",
                  record->reason, job->id);
        return;
    }

    struct replica *replica = replica_of(set, job->id);

    if (replica->serial != record->serial) {
        replica->failed_links = replica->failures = 0;
        replica->request_us = replica->current ? replica->request_us : 0;
    }
    replica->serial = record->serial;
    /*
     * A replica that is being stopped gets no tasks: its user may have just replaced its program.
     */
    replica->is_running =
        record->state == JOB_STATE__RUNNING && !*record->reason && !job->unreachable;
    replica->is_of_own_site = strcmp(job->site, own_site) == 0;
    *set->no_replica_reason.text = '\0';
}

static void handle_list(struct replica_set *set, int64_t now_us)
{
    const struct broker_call *list_call = set->list_call;
    size_t reached = 0;

    set->no_replica_reason = list_call->error;
    if (list_call->outcome == BROKER_CALL_DONE) {
        error_set(&set->no_replica_reason,
                  "you have no service named %s, and only its owner can use one; start it with "
                  "'gpool serve %s -- COMMAND'",
                  set->service, set->service);
        VEC_EACH (replica, set->replicas) {
            (*replica)->is_running = false;
            reached += (*replica)->current != NULL;
        }
        for (size_t i = 0; i < list_call->replicas->n_jobs; i++)
            if (job_info_is_whole(list_call->replicas->jobs[i]))
                note_listed(set, list_call->replicas->jobs[i], list_call->own_site);
    }
    set->list_pause_us = MIN(set->list_pause_us * 3 / 2, LONGEST_PAUSE_US);
    set->list_us =
        now_us + (reached && list_call->replicas && reached == list_call->replicas->n_jobs
                      ? ALL_REACHED_PAUSE_US
                      : set->list_pause_us);
    cancel_call(set, &set->list_call);
}

static struct broker_call_request route_request(const struct replica_set *set,
                                                const struct replica *replica)
{
    return (struct broker_call_request){set->service,
                                        set->wakeup.fd,
                                        true,
                                        replica->job_id,
                                        may_use(set, replica, TASK_LINK_RING),
                                        may_use(set, replica, TASK_LINK_XDP) ||
                                            may_use(set, replica, TASK_LINK_UDP),
                                        may_use(set, replica, TASK_LINK_ZMQ)};
}

static void request_routes(struct replica_set *set, int64_t now_us)
{
    size_t open_calls = 0;

    VEC_EACH (each, set->replicas) {
        if ((*each)->call && (*each)->call->has_reported)
            handle_route_call(set, *each, now_us);
        if (!(*each)->is_running)
            cancel_call(set, &(*each)->call);
        open_calls += (*each)->call != NULL;
    }
    VEC_EACH (each, set->replicas) {
        struct replica *replica = *each;

        if (!replica->is_running || replica->call || replica->pending)
            continue;
        if (now_us < replica->request_us)
            set->due_us = MIN(set->due_us, replica->request_us);
        else if (open_calls++ < MOST_ROUTE_CALLS)
            replica->call = broker_call_start(route_request(set, replica));
    }
}

/* Fails if the service is gone, or if every running replica has proved unreachable. */
static bool can_serve(const struct replica_set *set, struct error *error)
{
    const struct replica *unreachable = NULL;

    if (set->routes.len)
        return true;
    if (*set->no_replica_reason.text)
        return FAIL(error, "%s", set->no_replica_reason.text);
    VEC_EACH (each, set->replicas) {
        if ((*each)->is_running && (*each)->failures < MOST_FAILURES)
            return true;
        unreachable = (*each)->is_running ? *each : unreachable;
    }
    return !unreachable ||
           FAIL(error, "there is no %s%slink to replica %" PRIu64 " of %s: %s",
                set->wanted ? task_link_names[set->wanted] : "", set->wanted ? " " : "",
                unreachable->job_id, set->service, unreachable->last_error.text);
}

bool replica_set_update(struct replica_set *set, int64_t now_us, struct error *error)
{
    eventfd_read(set->wakeup.fd, &(eventfd_t){0});
    set->wakeup.revents = 0;
    set->due_us = NEVER_US;
    if (set->list_call && set->list_call->has_reported)
        handle_list(set, now_us);
    request_routes(set, now_us);
    if (!set->list_call && now_us >= set->list_us)
        set->list_call =
            broker_call_start((struct broker_call_request){set->service, set->wakeup.fd, true});
    for (size_t i = set->cancelled_calls.len; i-- > 0;) {
        if (set->cancelled_calls.items[i]->has_ended) {
            broker_call_free(set->cancelled_calls.items[i]);
            VEC_DROP(set->cancelled_calls, i);
        }
    }
    if (now_us >= set->log_wait_us) {
        set->log_wait_us = NEVER_US;
        if (set->is_verbose)
            log_line("waiting for a replica of %s; see 'gpool queue'", set->service);
    }
    set->due_us = MIN(MIN(set->due_us, set->log_wait_us), set->list_call ? NEVER_US : set->list_us);
    return can_serve(set, error);
}

bool replica_set_open(struct replica_set *set, const char *service, enum task_link wanted,
                      const char *interface, struct error *error)
{
    *set = (struct replica_set){xstrdup(service),
                                interface ? xstrdup(interface) : NULL,
                                wanted,
                                .wakeup = {eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), POLLIN},
                                .list_pause_us = FIRST_PAUSE_US,
                                .log_wait_us = clock_steady_us() + LOG_WAIT_AFTER_US};
    if (set->wakeup.fd < 0)
        return FAIL(error, "cannot make a descriptor: %s", strerror(errno));
    if (wanted == TASK_LINK_XDP && !interface)
        return FAIL(error, "the xdp link takes over a port of one of this host's interfaces; name "
                           "that with --interface or GPOOL_XDP, or use udp");
    if (wanted == TASK_LINK_XDP && !port_for(set, wanted, error))
        return false;
    set->list_call = broker_call_start((struct broker_call_request){set->service, set->wakeup.fd});
    while (!set->list_call->has_reported)
        poll(&(struct pollfd){set->wakeup.fd, POLLIN}, 1, -1);
    handle_list(set, clock_steady_us());
    return can_serve(set, error);
}

void replica_set_close(struct replica_set *set)
{
    while (set->routes.len)
        replica_set_close_route(set, 0, ROUTE_END_ORDERLY);
    cancel_call(set, &set->list_call);
    VEC_EACH (replica, set->replicas) {
        cancel_call(set, &(*replica)->call);
        free(*replica);
    }
    VEC_EACH (call, set->cancelled_calls)
        broker_call_free(*call);
    for (int link = 0; link < TASK_LINK_COUNT; link++) {
        if (set->ports[link])
            udp_port_close(set->ports[link]);
        free(set->ports[link]);
    }
    VEC_FREE(set->replicas);
    VEC_FREE(set->loads);
    VEC_FREE(set->routes);
    VEC_FREE(set->cancelled_calls);
    close_once(&set->wakeup.fd);
    free(set->service);
    free(set->interface);
}
