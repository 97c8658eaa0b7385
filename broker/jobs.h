/* Users' requests about jobs that exist: listing, showing, explaining. */
#pragma once

#include "broker/submissions.h"

struct job_range {
    uint64_t first;
    uint32_t count;
    uint32_t owner_id;
};

/* The jobs that a reference names, if the caller may touch them. Otherwise refuses the caller. */
bool jobs_resolve(struct broker *broker, struct session *session, const JobRef *ref,
                  const char *verb, struct job_range *range);
/* The same for what not even an operator may do. */
bool jobs_resolve_own(struct broker *broker, struct session *session, const JobRef *ref,
                      const char *verb, struct job_range *range);
/* The same for one job, even if its id is that of an array. */
bool jobs_resolve_one_own(struct broker *broker, struct session *session, uint64_t id,
                          const char *verb);
/* NULL if the job has been pruned. */
JobInfo *jobs_describe(struct broker *broker, uint64_t id);

void handle_list_jobs(struct broker *broker, struct session *session, const Message *message);
void handle_show(struct broker *broker, struct session *session, const Message *message);
void handle_why(struct broker *broker, struct session *session, const Message *message);
