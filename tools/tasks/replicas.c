#include "tools/tasks/replicas.h"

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
/* With every replica in reach, only new ones are left to find. */
#define CONTENT_PAUSE_US (10 * SECOND_US)
#define MENTION_AFTER_US (2 * SECOND_US)
enum {
    MOST_KNOCKS = 32,
    MOST_FAILURES = 5
};

const char *const task_link_names[] = {"auto", "ring", "xdp", "udp", "zmq"};

static void dismiss(struct roster *roster, struct trip **trip)
{
    if (!*trip)
        return;
    trip_recall(*trip);
    VEC_PUSH(roster->leaving, *trip);
    *trip = NULL;
}

static void scout_soon(struct roster *roster)
{
    roster->scout_pause_us = FIRST_PAUSE_US;
    roster->scout_us = MIN(roster->scout_us, clock_steady_us() + FIRST_PAUSE_US);
    roster->due_us = 0;
}

static void note_failure(struct replica *replica, const char *why, bool is_firm)
{
    error_set(&replica->why, "%s", why);
    replica->failures = is_firm ? MOST_FAILURES : MIN(replica->failures + 1, MOST_FAILURES);
    replica->knock_us = clock_steady_us() + (2 * FIRST_PAUSE_US << replica->failures);
}

/* `is_firm` if the same would surely happen again. */
static void note_link_failure(struct roster *roster, struct replica *replica, enum task_link link,
                              const char *why, bool is_firm)
{
    if (roster->wanted || link == TASK_LINK_ZMQ) {
        note_failure(replica, why, is_firm);
    } else {
        replica->barred |= 1U << link;
        replica->knock_us = 0;
    }
    roster->due_us = 0;
}

/* Between sites, datagrams would mostly meet a firewall or a stranger's private addresses. */
static bool may_use(const struct roster *roster, const struct replica *replica, enum task_link link)
{
    if (roster->wanted)
        return roster->wanted == link;
    return !(replica->barred & 1U << link) &&
           (link != TASK_LINK_XDP || (roster->interface && !roster->lacks_xdp)) &&
           (link == TASK_LINK_RING || link == TASK_LINK_ZMQ || replica->is_of_own_site);
}

static struct port *port_for(struct roster *roster, enum task_link link, struct error *error)
{
    struct port port;

    if (roster->ports[link])
        return roster->ports[link];

    int socket = port_bind(&(struct sockaddr_in){AF_INET}, error);

    if (socket < 0 ||
        !port_open(&port, socket, link == TASK_LINK_XDP ? roster->interface : NULL, error))
        return NULL;
    roster->ports[link] = xcalloc(1, sizeof(port));
    *roster->ports[link] = port;
    return roster->ports[link];
}

static struct conduit *dial_datagrams(struct roster *roster, enum task_link link,
                                      const struct trip *trip, struct error *error)
{
    const Passage *passage = trip->passage;
    struct sockaddr_in addresses[PORT_MOST_ADDRESSES];
    size_t count = trip->is_on_this_host ? 1 : MIN(passage->n_addresses, PORT_MOST_ADDRESSES);

    if (link == TASK_LINK_XDP && trip->is_on_this_host) {
        error_set(error, "it runs on this host, so its datagrams would pass no interface");
        return NULL;
    }
    if (!count) {
        error_set(error, "its node has no IPv4 address for others, or the grid is on loopback");
        return NULL;
    }
    for (size_t i = 0; i < count; i++)
        addresses[i] = (struct sockaddr_in){
            AF_INET,
            htons((uint16_t)passage->port),
            {htonl(trip->is_on_this_host ? INADDR_LOOPBACK : passage->addresses[i])}};

    struct port *port = port_for(roster, link, error);

    if (!port && link == TASK_LINK_XDP && !roster->lacks_xdp) {
        roster->lacks_xdp = true;
        log_line("warning: %s", error->text);
    }
    return port ? port_dial(port, (const struct flow_secret *)passage->flow_secret.data, addresses,
                            count)
                : NULL;
}

static enum task_link link_of(const struct roster *roster, const struct replica *replica, Way way)
{
    return way == WAY__WAY_RING                      ? TASK_LINK_RING
           : way == WAY__WAY_TUNNEL                  ? TASK_LINK_ZMQ
           : may_use(roster, replica, TASK_LINK_XDP) ? TASK_LINK_XDP
                                                     : TASK_LINK_UDP;
}

static void open_route(struct roster *roster, struct replica *replica, int64_t now_us)
{
    struct trip *trip = replica->trip;
    const struct grant *grant = (const struct grant *)trip->passage->grant.data;
    enum task_link link = link_of(roster, replica, trip->way);
    struct error error;
    struct conduit *conduit = link == TASK_LINK_RING  ? dock_dial_ring(grant, &error)
                              : link == TASK_LINK_ZMQ ? conduit_of_socket(trip->socket)
                                                      : dial_datagrams(roster, link, trip, &error);

    if (!conduit) {
        note_link_failure(roster, replica, link, error.text, link != TASK_LINK_RING);
        return;
    }
    replica->coming = xcalloc(1, sizeof(*replica->coming));
    *replica->coming = (struct route){{conduit},
                                      .replica = replica,
                                      .link = link,
                                      .proof = grant->proof,
                                      .renew_us = now_us + trip->passage->grant_s * SECOND_US / 2};
    conduit->awaits_reply = true;
    VEC_PUSH(roster->routes, replica->coming);
    if (link == TASK_LINK_ZMQ) {
        trip->socket = -1;
        replica->coming->trip = trip;
        replica->trip = NULL;
    }
}

static void hear_trip(struct roster *roster, struct replica *replica, int64_t now_us)
{
    const struct trip *trip = replica->trip;

    if (trip->outcome == TRIP_DONE) {
        open_route(roster, replica, now_us);
    } else if (trip->outcome == TRIP_WAY_CLOSED) {
        note_link_failure(roster, replica, link_of(roster, replica, trip->way), trip->error.text,
                          trip->way != WAY__WAY_TUNNEL);
    } else if (trip->outcome == TRIP_FAILED) {
        note_failure(replica, trip->error.text, false);
    } else {
        replica->is_running = false;
        scout_soon(roster);
    }
    dismiss(roster, &replica->trip);
}

void roster_welcome(struct roster *roster, struct route *route)
{
    struct replica *replica = route->replica;

    replica->current = route;
    replica->coming = NULL;
    replica->pace.is_reachable = true;
    replica->failures = replica->barred = 0;
    replica->knock_us = route->renew_us;
    roster->mention_us = NEVER_US;
    roster->due_us = 0;
}

void roster_part(struct roster *roster, size_t index, enum parting parting)
{
    struct route *route = roster->routes.items[index];
    struct replica *replica = route->replica;
    bool has_datagrams = route->link == TASK_LINK_XDP || route->link == TASK_LINK_UDP;

    if (route == replica->coming) {
        replica->coming = NULL;
        note_link_failure(roster, replica, route->link,
                          has_datagrams && parting == PARTING_BY_BREAK
                              ? "its node answers no datagram; a firewall or NAT may be between"
                              : "its executor has not taken the connection; it may have too many",
                          has_datagrams && parting == PARTING_BY_BREAK);
    } else if (route == replica->current) {
        replica->current = NULL;
        replica->pace.is_reachable = false;
        replica->knock_us = roster->due_us = 0;
        if (parting == PARTING_WHILE_LOADING)
            replica->knock_us = clock_steady_us() + LONGEST_PAUSE_US;
        if (parting == PARTING_BY_BREAK)
            note_link_failure(roster, replica, route->link, "the link has broken", false);
        if (parting == PARTING_BY_DEATH) {
            replica->is_running = replica->pace.is_warm = false;
            scout_soon(roster);
        }
        if ((parting == PARTING_BY_DEATH || parting == PARTING_BY_BREAK) && roster->is_chatty)
            log_line(parting == PARTING_BY_DEATH
                         ? "replica %" PRIu64 " has left its %s link; its tasks are sent again"
                         : "replica %" PRIu64 ": the %s link has broken; its tasks are sent again",
                     replica->job_id, task_link_names[route->link]);
    }
    framer_free(&route->framer);
    dismiss(roster, &route->trip);
    free(route);
    VEC_DROP(roster->routes, index);
}

static struct replica *replica_of(struct roster *roster, uint64_t job_id)
{
    VEC_EACH (each, roster->replicas)
        if ((*each)->job_id == job_id)
            return *each;

    struct replica *replica = xcalloc(1, sizeof(*replica));

    replica->job_id = job_id;
    VEC_PUSH(roster->replicas, replica);
    VEC_PUSH(roster->paces, &replica->pace);
    return replica;
}

static void note_listed(struct roster *roster, const JobInfo *job, const char *own_site)
{
    const JobRecord *record = job->record;

    if (job_state_is_final(record->state)) {
        error_set(&roster->absence,
                  "every replica of %s has ended, job %" PRIu64 " as %s%s%s; see 'gpool logs "
                  "%" PRIu64 "'",
                  roster->service, job->id, job_state_name(record->state),
                  *record->reason ? ": " : "", record->reason, job->id);
        return;
    }

    struct replica *replica = replica_of(roster, job->id);

    if (replica->serial != record->serial) {
        replica->barred = replica->failures = 0;
        replica->knock_us = replica->current ? replica->knock_us : 0;
    }
    replica->serial = record->serial;
    /* One that was told to stop may run a program that its user has just replaced. */
    replica->is_running =
        record->state == JOB_STATE__RUNNING && !*record->reason && !job->unreachable;
    replica->is_of_own_site = strcmp(job->site, own_site) == 0;
    *roster->absence.text = '\0';
}

static void hear_scout(struct roster *roster, int64_t now_us)
{
    const struct trip *scout = roster->scout;
    size_t reached = 0;

    roster->absence = scout->error;
    if (scout->outcome == TRIP_DONE) {
        error_set(&roster->absence,
                  "you have no service named %s, and only its owner can use one; start it with "
                  "'gpool serve %s -- COMMAND'",
                  roster->service, roster->service);
        VEC_EACH (replica, roster->replicas) {
            (*replica)->is_running = false;
            reached += (*replica)->current != NULL;
        }
        for (size_t i = 0; i < scout->replicas->n_jobs; i++)
            if (job_info_is_whole(scout->replicas->jobs[i]))
                note_listed(roster, scout->replicas->jobs[i], scout->own_site);
    }
    roster->scout_pause_us = MIN(roster->scout_pause_us * 3 / 2, LONGEST_PAUSE_US);
    roster->scout_us = now_us + (reached && scout->replicas && reached == scout->replicas->n_jobs
                                     ? CONTENT_PAUSE_US
                                     : roster->scout_pause_us);
    dismiss(roster, &roster->scout);
}

static struct trip_order order_for(const struct roster *roster, const struct replica *replica)
{
    return (struct trip_order){roster->service,
                               roster->bell.fd,
                               true,
                               replica->job_id,
                               may_use(roster, replica, TASK_LINK_RING),
                               may_use(roster, replica, TASK_LINK_XDP) ||
                                   may_use(roster, replica, TASK_LINK_UDP),
                               may_use(roster, replica, TASK_LINK_ZMQ)};
}

static void knock(struct roster *roster, int64_t now_us)
{
    size_t knocks = 0;

    VEC_EACH (each, roster->replicas) {
        if ((*each)->trip && (*each)->trip->has_reported)
            hear_trip(roster, *each, now_us);
        if (!(*each)->is_running)
            dismiss(roster, &(*each)->trip);
        knocks += (*each)->trip != NULL;
    }
    VEC_EACH (each, roster->replicas) {
        struct replica *replica = *each;

        if (!replica->is_running || replica->trip || replica->coming)
            continue;
        if (now_us < replica->knock_us)
            roster->due_us = MIN(roster->due_us, replica->knock_us);
        else if (knocks++ < MOST_KNOCKS)
            replica->trip = trip_start(order_for(roster, replica));
    }
}

static bool has_hope(const struct roster *roster, struct error *error)
{
    const struct replica *hopeless = NULL;

    if (roster->routes.len)
        return true;
    if (*roster->absence.text)
        return FAIL(error, "%s", roster->absence.text);
    VEC_EACH (each, roster->replicas) {
        if ((*each)->is_running && (*each)->failures < MOST_FAILURES)
            return true;
        hopeless = (*each)->is_running ? *each : hopeless;
    }
    return !hopeless ||
           FAIL(error, "there is no %s%slink to replica %" PRIu64 " of %s: %s",
                roster->wanted ? task_link_names[roster->wanted] : "", roster->wanted ? " " : "",
                hopeless->job_id, roster->service, hopeless->why.text);
}

bool roster_tend(struct roster *roster, int64_t now_us, struct error *error)
{
    eventfd_read(roster->bell.fd, &(eventfd_t){0});
    roster->bell.revents = 0;
    roster->due_us = NEVER_US;
    if (roster->scout && roster->scout->has_reported)
        hear_scout(roster, now_us);
    knock(roster, now_us);
    if (!roster->scout && now_us >= roster->scout_us)
        roster->scout = trip_start((struct trip_order){roster->service, roster->bell.fd, true});
    for (size_t i = roster->leaving.len; i-- > 0;) {
        if (roster->leaving.items[i]->has_ended) {
            trip_free(roster->leaving.items[i]);
            VEC_DROP(roster->leaving, i);
        }
    }
    if (now_us >= roster->mention_us) {
        roster->mention_us = NEVER_US;
        if (roster->is_chatty)
            log_line("waiting for a replica of %s; see 'gpool queue'", roster->service);
    }
    roster->due_us =
        MIN(MIN(roster->due_us, roster->mention_us), roster->scout ? NEVER_US : roster->scout_us);
    return has_hope(roster, error);
}

bool roster_open(struct roster *roster, const char *service, enum task_link wanted,
                 const char *interface, struct error *error)
{
    *roster = (struct roster){xstrdup(service),
                              interface ? xstrdup(interface) : NULL,
                              wanted,
                              .bell = {eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), POLLIN},
                              .scout_pause_us = FIRST_PAUSE_US,
                              .mention_us = clock_steady_us() + MENTION_AFTER_US};
    if (roster->bell.fd < 0)
        return FAIL(error, "cannot make a descriptor: %s", strerror(errno));
    if (wanted == TASK_LINK_XDP && !interface)
        return FAIL(error, "the xdp link takes over a port of one of this host's interfaces; name "
                           "that with --interface or GPOOL_XDP, or use udp");
    if (wanted == TASK_LINK_XDP && !port_for(roster, wanted, error))
        return false;
    roster->scout = trip_start((struct trip_order){roster->service, roster->bell.fd});
    while (!roster->scout->has_reported)
        poll(&(struct pollfd){roster->bell.fd, POLLIN}, 1, -1);
    hear_scout(roster, clock_steady_us());
    return has_hope(roster, error);
}

void roster_close(struct roster *roster)
{
    while (roster->routes.len)
        roster_part(roster, 0, PARTING_IN_PEACE);
    dismiss(roster, &roster->scout);
    VEC_EACH (replica, roster->replicas) {
        dismiss(roster, &(*replica)->trip);
        free(*replica);
    }
    VEC_EACH (trip, roster->leaving)
        trip_free(*trip);
    for (int link = 0; link < TASK_LINK_COUNT; link++) {
        if (roster->ports[link])
            port_close(roster->ports[link]);
        free(roster->ports[link]);
    }
    VEC_FREE(roster->replicas);
    VEC_FREE(roster->paces);
    VEC_FREE(roster->routes);
    VEC_FREE(roster->leaving);
    close_once(&roster->bell.fd);
    free(roster->service);
    free(roster->interface);
}
