#include "broker/service/events.h"

#include <string.h>
#include <utlist.h>

#include "broker/net/session.h"
#include "broker/service/broker.h"

static uint64_t event_count(const struct event_log *event_log)
{
    return event_log->event_count + event_log->job_event_count;
}

/* Each term only grows, so the sum changes whenever one of them does. */
uint64_t event_log_queue_version(const struct broker *broker)
{
    return broker->event_log.effects + event_count(&broker->event_log) +
           core_totals(broker->core).passes + broker->counters.last_job_id;
}

uint64_t event_log_version(const struct broker *broker)
{
    return event_log_queue_version(broker) + broker->event_log.reports;
}

void event_log_post(struct broker *broker, const char *site, struct event_parts text)
{
    struct event_log *event_log = &broker->event_log;
    struct logged_event *logged = &event_log->events[event_log->event_count++ % EVENT_LOG_ENTRIES];

    *logged = (struct logged_event){event_count(event_log), broker->now_us};
    snprintf(logged->site, sizeof(logged->site), "%s", site ? site : "");
    for (size_t i = 0, used = 0; i < EVENT_MOST_PARTS && text.parts[i]; i++) {
        size_t len = strnlen(text.parts[i], sizeof(logged->text) - 1 - used);

        memcpy(logged->text + used, text.parts[i], len);
        logged->part_bytes[i] = (uint8_t)len;
        used += len;
    }
    text_repair(logged->text);
}

char *logged_event_text(struct arena *arena, const struct logged_event *logged,
                        struct naming reader)
{
    const char *rest = logged->text;
    char *text = "";

    for (size_t i = 0; *rest; rest += logged->part_bytes[i++]) {
        const char *part = arena_copy(arena, rest, logged->part_bytes[i]);

        text =
            arena_printf(arena, "%s%s", text, i % 2 ? names_to_local(arena, reader, part) : part);
    }
    return text;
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

void event_log_resume_watches(struct broker *broker)
{
    struct event_log *event_log = &broker->event_log;
    struct session *session, *next;

    if (!event_log->is_watched || event_log->reviewed_version == event_log_version(broker))
        return;
    event_log->reviewed_version = event_log_version(broker);
    event_log->is_watched = false;
    DL_FOREACH_SAFE2 (broker->sessions.deferred, session, next, client.next)
        if (session->client.pending.kind == PENDING_WATCH)
            session->client.pending.resume(broker, session);
}
