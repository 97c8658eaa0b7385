/* What has happened lately, for those who watch the grid. None of it is saved. */
#pragma once

#include "broker/core/core.h"

enum {
    BULLETIN_ENTRIES = 256,
    BULLETIN_TEXT_BYTES = 200
};

struct notice {
    uint64_t number;
    int64_t time_us;
    char site[NAME_MAX_BYTES + 1]; /* whose operators may read it; empty for everyone */
    char text[BULLETIN_TEXT_BYTES];
};

/* Put into words only when somebody reads it. */
struct job_notice {
    uint64_t number, job_id;
    int64_t time_us;
    uint32_t node_id;
    JobState state;
};

/* Jobs have a ring of their own, so that a sweep does not push a node's failure out. */
struct bulletin {
    struct notice notices[BULLETIN_ENTRIES];
    struct job_notice job_notices[BULLETIN_ENTRIES];
    uint64_t notice_count, job_notice_count;
    uint64_t effects, reports; /* so far */
    uint64_t ended[JOB_STATE__PREEMPTED + 1];
    int64_t instance;
    uint64_t reviewed_version;
    bool is_watched;
};

struct broker;
struct session;

/* With a site, only its operators and the first site's see it. */
PRINTF_LIKE(3) void bulletin_post(struct broker *broker, const char *site, const char *format, ...);
void bulletin_post_job(struct broker *broker, uint64_t job_id, JobState state, uint32_t node_id);
void handle_watch(struct broker *broker, struct session *session, const Message *message);
/* Answers the watchers, if anything has changed. */
void bulletin_review(struct broker *broker);
