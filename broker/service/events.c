#include "broker/service/events.h"

#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "broker/db/job_info.h"
#include "broker/db/members.h"
#include "broker/service/deferred_replies.h"

static uint64_t event_count(const struct event_log *event_log)
{
    return event_log->event_count + event_log->job_event_count;
}

/* Each term only grows, so the sum moves whenever one does. */
static uint64_t queue_version(const struct broker *broker)
{
    return broker->event_log.effects + event_count(&broker->event_log) + broker->core.passes +
           broker->counters.last_job_id;
}

static uint64_t version(const struct broker *broker)
{
    return queue_version(broker) + broker->event_log.reports;
}

void event_log_post(struct broker *broker, const char *site, const char *format, ...)
{
    struct event_log *event_log = &broker->event_log;
    struct logged_event *logged = &event_log->events[event_log->event_count++ % EVENT_LOG_ENTRIES];

    *logged = (struct logged_event){event_count(event_log), broker->now_us};
    snprintf(logged->site, sizeof(logged->site), "%s", site ? site : "");
    FORMAT_INTO(logged->text, format);
    text_repair(logged->text);
}

void event_log_post_job(struct broker *broker, uint64_t job_id, JobState state, uint32_t node_id)
{
    struct event_log *event_log = &broker->event_log;
    struct job_event *logged =
        &event_log->job_events[event_log->job_event_count++ % EVENT_LOG_ENTRIES];

    *logged = (struct job_event){event_count(event_log), job_id, broker->now_us, node_id, state};
    if (job_state_is_final(state) && state < ARRAY_LEN(event_log->ended))
        event_log->ended[state]++;
}

static Event *add_event(struct broker *broker, WatchUpdate *watch_update, uint64_t number,
                        int64_t time_us)
{
    ARENA_NEW(&broker->arena, Event, event, EVENT__INIT);

    event->number = number;
    event->time_us = time_us;
    return watch_update->events[watch_update->n_events++] = event;
}

/* It gives no cause of a failure, which can name the user's files. */
static void add_job_event(struct broker *broker, WatchUpdate *watch_update,
                          const struct job_event *logged)
{
    const JobInfo *job = jobs_describe(broker, logged->job_id);
    const struct node *node = cluster_node(&broker->core.cluster, logged->node_id);

    if (!job)
        return;

    Event *event = add_event(broker, watch_update, logged->number, logged->time_us);
    bool is_final = job_state_is_final(logged->state);

    event->job_id = job->id;
    event->text =
        arena_printf(&broker->arena, "job %" PRIu64 " of %s %s%s%s%s: %s", job->id, job->user,
                     is_final                              ? "ended as "
                     : logged->state == JOB_STATE__RUNNING ? "started"
                                                           : "was requeued",
                     is_final ? job_state_name(logged->state) : "", node ? " on " : "",
                     node ? node->name : "", job->name);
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
    watch_update.version = version(broker);
    watch_update.queue_version = queue_version(broker);
    watch_update.now_us = broker->now_us;
    watch_update.ended = event_log->ended;
    watch_update.n_ended = ARRAY_LEN(event_log->ended);
    watch_update.events = ARENA_ARRAY(&broker->arena, Event *, (size_t)2 * EVENT_LOG_ENTRIES);
    for (size_t i = 0; i < EVENT_LOG_ENTRIES; i++) {
        struct logged_event *logged = &event_log->events[i];

        if (logged->number > last_event && may_read(session->principal, logged))
            add_event(broker, &watch_update, logged->number, logged->time_us)->text = logged->text;
        if (event_log->job_events[i].number > last_event)
            add_job_event(broker, &watch_update, &event_log->job_events[i]);
    }
    qsort(watch_update.events, watch_update.n_events, sizeof(Event *), by_number);
    session_charge_rows(session, watch_update.n_events);
    session_send(&broker->sessions, session, MESSAGE_OF(WATCH_UPDATE, watch_update, &watch_update));
}

void handle_watch(struct broker *broker, struct session *session, const Message *message)
{
    struct event_log *event_log = &broker->event_log;
    const Watch *watch = message->watch;

    if (!event_log->instance)
        event_log->instance = broker->now_us;
    if (watch->instance != event_log->instance || watch->version != version(broker)) {
        send_watch_update(broker, session,
                          watch->instance == event_log->instance ? watch->last_event : 0);
        return;
    }
    waiters_add(broker, session,
                &(struct pending){PENDING_WATCH, .version = watch->version,
                                  .last_event = watch->last_event});
    event_log->is_watched = true;
}

void event_log_review(struct broker *broker)
{
    struct event_log *event_log = &broker->event_log;
    struct session *session, *next;

    if (!event_log->is_watched || event_log->reviewed_version == version(broker))
        return;
    event_log->reviewed_version = version(broker);
    event_log->is_watched = false;
    DL_FOREACH_SAFE (broker->waiters, session, next) {
        if (session->pending.kind != PENDING_WATCH)
            continue;
        if (session->pending.version == event_log->reviewed_version) {
            event_log->is_watched = true;
            continue;
        }
        send_watch_update(broker, session, session->pending.last_event);
        waiters_drop(broker, session);
    }
}
