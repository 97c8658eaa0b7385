/* Which jobs a request names, and whether its sender may touch them. */
#pragma once

#include "broker/db/job_info.h"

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
/* Those two for one job, even if its id is that of an array. */
bool jobs_resolve_one(struct broker *broker, struct session *session, const JobRef *ref,
                      const char *verb, struct job_range *range);
bool jobs_resolve_one_own(struct broker *broker, struct session *session, uint64_t id,
                          const char *verb);
/* For the job that the describer has found. It refuses nobody. */
bool jobs_may_read(const struct job_info_reader *at, const struct session *session, uint64_t id);
