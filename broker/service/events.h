/* What has happened lately, for those who watch the grid. None of it is saved. */
#pragma once

#include "broker/core/core.h"

enum {
    EVENT_LOG_ENTRIES = 256,
    EVENT_LOG_TEXT_BYTES = 200
};

struct logged_event {
    uint64_t number;
    int64_t time_us;
    char site[NAME_MAX_BYTES + 1]; /* whose operators may read it; empty for everyone */
    char text[EVENT_LOG_TEXT_BYTES];
};

/* Put into words only when somebody reads it. */
struct job_event {
    uint64_t number, job_id;
    int64_t time_us;
    uint32_t node_id;
    JobState state;
};

/* Jobs have a ring of their own, so that a sweep does not push a node's failure out. */
struct event_log {
    struct logged_event events[EVENT_LOG_ENTRIES];
    struct job_event job_events[EVENT_LOG_ENTRIES];
    uint64_t event_count, job_event_count;
    uint64_t effects, reports; /* so far */
    uint64_t ended[JOB_STATE__PREEMPTED + 1];
    int64_t instance;
    uint64_t reviewed_version;
    bool is_watched;
};

struct broker;

/* With a site, only its operators and the first site's see it. */
PRINTF_LIKE(3)
void event_log_post(struct broker *broker, const char *site, const char *format, ...);
void event_log_post_job(struct broker *broker, uint64_t job_id, JobState state, uint32_t node_id);

/* A number that grows whenever the queue may have changed. */
uint64_t event_log_queue_version(const struct broker *broker);
/* A number that grows whenever the queue or a node's condition may have changed. */
uint64_t event_log_version(const struct broker *broker);
/* Answers the watchers, if anything has changed. */
void event_log_resume_watches(struct broker *broker);
