/* The subscription of the console and the web page: it tells them when the grid has changed. */
#include <inttypes.h>
#include <string.h>

#include "broker/api/handlers.h"
#include "broker/db/members.h"
#include "broker/service/deferred_replies.h"
#include "broker/service/events.h"
#include "broker/service/job_info.h"
#include "broker/service/site_rules.h"

static Event *add_event(struct arena *arena, WatchUpdate *watch_update, uint64_t number,
                        int64_t time_us)
{
    ARENA_NEW(arena, Event, event, EVENT__INIT);

    event->number = number;
    event->time_us = time_us;
    return watch_update->events[watch_update->n_events++] = event;
}

/* The text leaves out the cause of a failure, which can name the user's files. */
static void add_job_event(struct broker *broker, const Principal *reader, WatchUpdate *watch_update,
                          const struct job_event *logged)
{
    const JobInfo *job = job_info_load(broker, &broker->arena, logged->job_id);
    const struct node *node = core_node(broker->core, logged->node_id);

    if (!job)
        return;

    Event *event = add_event(&broker->arena, watch_update, logged->number, logged->time_us);
    bool is_final = job_state_is_final(logged->state);

    event->job_id = job->id;
    event->text = arena_printf(&broker->arena, "job %" PRIu64 " of %s %s%s%s%s: %s", job->id,
                               name_for(broker, reader, job->user),
                               is_final                              ? "ended as "
                               : logged->state == JOB_STATE__RUNNING ? "started"
                                                                     : "was requeued",
                               is_final ? job_state_name(logged->state) : "", node ? " on " : "",
                               node ? name_for(broker, reader, node->name) : "", job->name);
}

static bool may_read(const Principal *reader, const struct logged_event *logged)
{
    return !*logged->site ||
           (reader->claim->role == ROLE__ROLE_OPERATOR &&
            (member_is_of_first_site(reader) || strcmp(reader->site, logged->site) == 0));
}

static int by_number(const void *a, const void *b)
{
    return COMPARE((*(Event *const *)a)->number, (*(Event *const *)b)->number);
}

static void send_watch_update(struct broker *broker, struct session *session, uint64_t last_event)
{
    struct event_log *event_log = &broker->event_log;
    WatchUpdate watch_update = WATCH_UPDATE__INIT;

    watch_update.instance = event_log->instance;
    watch_update.version = event_log_version(broker);
    watch_update.queue_version = event_log_queue_version(broker);
    watch_update.now_us = broker->now_us;
    watch_update.ended = event_log->ended;
    watch_update.n_ended = ARRAY_LEN(event_log->ended);
    watch_update.events = ARENA_ARRAY(&broker->arena, Event *, (size_t)2 * EVENT_LOG_ENTRIES);
    for (size_t i = 0; i < EVENT_LOG_ENTRIES; i++) {
        struct logged_event *logged = &event_log->events[i];

        if (logged->number > last_event && may_read(session->principal, logged))
            add_event(&broker->arena, &watch_update, logged->number, logged->time_us)->text =
                logged_event_text(&broker->arena, logged,
                                  site_rules_naming(broker, session->principal->site));
        if (event_log->job_events[i].number > last_event)
            add_job_event(broker, session->principal, &watch_update, &event_log->job_events[i]);
    }
    qsort(watch_update.events, watch_update.n_events, sizeof(Event *), by_number);
    session_charge_rows(session, watch_update.n_events);
    session_send(&broker->sessions, session, MESSAGE_OF(WATCH_UPDATE, watch_update, &watch_update));
}

static void resume_watch(struct broker *broker, struct session *session)
{
    const struct pending *pending = &session->client.pending;

    if (pending->watch.version == event_log_version(broker)) {
        broker->event_log.is_watched = true;
        return;
    }
    send_watch_update(broker, session, pending->watch.last_event);
    deferred_drop(&broker->sessions, session);
}

void handle_watch(const struct request *request)
{
    struct broker *broker = request->broker;
    struct event_log *event_log = &broker->event_log;
    const Watch *watch = request->message->watch;

    if (!event_log->instance)
        event_log->instance = broker->now_us;
    if (watch->instance != event_log->instance || watch->version != event_log_version(broker)) {
        send_watch_update(broker, request->session,
                          watch->instance == event_log->instance ? watch->last_event : 0);
        return;
    }
    deferred_add(&broker->sessions, request->session,
                 &(struct pending){PENDING_WATCH, resume_watch,
                                   .watch = {watch->version, watch->last_event}});
    event_log->is_watched = true;
}
