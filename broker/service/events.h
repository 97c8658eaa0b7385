/* The recent events that the console and the web page show. They are kept only in memory. */
#pragma once

#include "broker/core/core.h"
#include "proto/model/names.h"

enum {
    EVENT_LOG_ENTRIES = 256,
    EVENT_LOG_TEXT_BYTES = 200,
    EVENT_MOST_PARTS = 5
};

/* A text in parts. The second and the fourth are full names, or lists of them. */
struct event_parts {
    const char *parts[EVENT_MOST_PARTS];
};

#define EVENT_PARTS(...) ((struct event_parts){{__VA_ARGS__}})

struct logged_event {
    uint64_t number;
    int64_t time_us;
    char site[NAME_MAX_BYTES + 1]; /* if set, only certain operators may read the event */
    char text[EVENT_LOG_TEXT_BYTES];
    uint8_t part_bytes[EVENT_MOST_PARTS]; /* as in struct event_parts */
};

/* A job's change of state. Its text is made only when someone reads it. */
struct job_event {
    uint64_t number, job_id;
    int64_t time_us;
    uint32_t node_id;
    JobState state;
};

/* Job events have their own ring buffer, so that a sweep does not push out a node's failure. */
struct event_log {
    struct logged_event events[EVENT_LOG_ENTRIES];
    struct job_event job_events[EVENT_LOG_ENTRIES];
    uint64_t event_count, job_event_count;
    /* How many of the core's effects and of nodes' reports there have been. */
    uint64_t effects, reports;
    uint64_t ended[JOB_STATE__PREEMPTED + 1]; /* the jobs that have ended, by state */
    int64_t instance;                         /* as in WatchUpdate; set by the first watch */
    uint64_t reviewed_version; /* the version for which the watches were last resumed */
    bool is_watched;           /* a watch may be pending */
};

struct broker;

/* If `site` is not NULL, only the operators of that site and of the first site see the event. */
void event_log_post(struct broker *broker, const char *site, struct event_parts text);
void event_log_post_job(struct broker *broker, uint64_t job_id, JobState state, uint32_t node_id);

/* Returns the event's text, with its names as the reader would type them. */
char *logged_event_text(struct arena *arena, const struct logged_event *logged,
                        struct naming reader);

/* A number that grows whenever the queue may have changed. */
uint64_t event_log_queue_version(const struct broker *broker);
/* A number that grows whenever the queue or a node's condition may have changed. */
uint64_t event_log_version(const struct broker *broker);
/* Resumes the pending watches, if the version has changed since they were last resumed. */
void event_log_resume_watches(struct broker *broker);
