#include "broker/service/events.h"

#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "broker/db/job_info.h"
#include "broker/db/members.h"
#include "broker/service/deferred_replies.h"

static uint64_t event_count(const struct bulletin *bulletin)
{
    return bulletin->notice_count + bulletin->job_notice_count;
}

/* Each term only grows, so the sum moves whenever one does. */
static uint64_t queue_version(const struct broker *broker)
{
    return broker->bulletin.effects + event_count(&broker->bulletin) + broker->core.passes +
           broker->counters.last_job_id;
}

static uint64_t version(const struct broker *broker)
{
    return queue_version(broker) + broker->bulletin.reports;
}

void bulletin_post(struct broker *broker, const char *site, const char *format, ...)
{
    struct bulletin *bulletin = &broker->bulletin;
    struct notice *notice = &bulletin->notices[bulletin->notice_count++ % BULLETIN_ENTRIES];

    *notice = (struct notice){event_count(bulletin), broker->now_us};
    snprintf(notice->site, sizeof(notice->site), "%s", site ? site : "");
    FORMAT_INTO(notice->text, format);
    text_repair(notice->text);
}

void bulletin_post_job(struct broker *broker, uint64_t job_id, JobState state, uint32_t node_id)
{
    struct bulletin *bulletin = &broker->bulletin;
    struct job_notice *notice =
        &bulletin->job_notices[bulletin->job_notice_count++ % BULLETIN_ENTRIES];

    *notice = (struct job_notice){event_count(bulletin), job_id, broker->now_us, node_id, state};
    if (job_state_is_final(state) && state < ARRAY_LEN(bulletin->ended))
        bulletin->ended[state]++;
}

static Event *add_event(struct broker *broker, News *news, uint64_t number, int64_t time_us)
{
    ARENA_NEW(&broker->arena, Event, event, EVENT__INIT);

    event->number = number;
    event->time_us = time_us;
    return news->events[news->n_events++] = event;
}

/* It gives no cause of a failure, which can name the user's files. */
static void add_job_event(struct broker *broker, News *news, const struct job_notice *notice)
{
    const JobInfo *job = jobs_describe(broker, notice->job_id);
    const struct node *node = cluster_node(&broker->core.cluster, notice->node_id);

    if (!job)
        return;

    Event *event = add_event(broker, news, notice->number, notice->time_us);
    bool is_final = job_state_is_final(notice->state);

    event->job_id = job->id;
    event->text =
        arena_printf(&broker->arena, "job %" PRIu64 " of %s %s%s%s%s: %s", job->id, job->user,
                     is_final                              ? "ended as "
                     : notice->state == JOB_STATE__RUNNING ? "started"
                                                           : "was requeued",
                     is_final ? job_state_name(notice->state) : "", node ? " on " : "",
                     node ? node->name : "", job->name);
}

static bool may_read(const Principal *reader, const struct notice *notice)
{
    return !*notice->site ||
           (reader->claim->role == ROLE__ROLE_OPERATOR &&
            (member_is_of_first_site(reader) || strcmp(reader->site, notice->site) == 0));
}

static int by_number(const void *a, const void *b)
{
    return COMPARE((*(Event *const *)a)->number, (*(Event *const *)b)->number);
}

static void send_news(struct broker *broker, struct session *session, uint64_t last_event)
{
    struct bulletin *bulletin = &broker->bulletin;
    News news = NEWS__INIT;

    news.instance = bulletin->instance;
    news.version = version(broker);
    news.queue_version = queue_version(broker);
    news.now_us = broker->now_us;
    news.ended = bulletin->ended;
    news.n_ended = ARRAY_LEN(bulletin->ended);
    news.events = ARENA_ARRAY(&broker->arena, Event *, (size_t)2 * BULLETIN_ENTRIES);
    for (size_t i = 0; i < BULLETIN_ENTRIES; i++) {
        struct notice *notice = &bulletin->notices[i];

        if (notice->number > last_event && may_read(session->principal, notice))
            add_event(broker, &news, notice->number, notice->time_us)->text = notice->text;
        if (bulletin->job_notices[i].number > last_event)
            add_job_event(broker, &news, &bulletin->job_notices[i]);
    }
    qsort(news.events, news.n_events, sizeof(Event *), by_number);
    session_charge_rows(session, news.n_events);
    session_send(&broker->sessions, session, MESSAGE_OF(NEWS, news, &news));
}

void handle_watch(struct broker *broker, struct session *session, const Message *message)
{
    struct bulletin *bulletin = &broker->bulletin;
    const Watch *watch = message->watch;

    if (!bulletin->instance)
        bulletin->instance = broker->now_us;
    if (watch->instance != bulletin->instance || watch->version != version(broker)) {
        send_news(broker, session, watch->instance == bulletin->instance ? watch->last_event : 0);
        return;
    }
    waiters_add(broker, session,
                &(struct pending){PENDING_WATCH, .version = watch->version,
                                  .last_event = watch->last_event});
    bulletin->is_watched = true;
}

void bulletin_review(struct broker *broker)
{
    struct bulletin *bulletin = &broker->bulletin;
    struct session *session, *next;

    if (!bulletin->is_watched || bulletin->reviewed_version == version(broker))
        return;
    bulletin->reviewed_version = version(broker);
    bulletin->is_watched = false;
    DL_FOREACH_SAFE (broker->waiters, session, next) {
        if (session->pending.kind != PENDING_WATCH)
            continue;
        if (session->pending.version == bulletin->reviewed_version) {
            bulletin->is_watched = true;
            continue;
        }
        send_news(broker, session, session->pending.last_event);
        waiters_drop(broker, session);
    }
}
