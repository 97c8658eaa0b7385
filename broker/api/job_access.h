/* Which jobs a request names, and whether its sender may touch them. */
#pragma once

#include "broker/api/request.h"
#include "broker/service/job_info.h"

struct job_range {
    uint64_t first;
    uint32_t count;
    uint32_t owner_id;
};

/* The jobs that a reference names, if the caller may touch them. Otherwise refuses the caller. */
bool jobs_resolve(const struct request *request, const JobRef *ref, const char *verb,
                  struct job_range *range);
/* The same for what not even an operator may do. */
bool jobs_resolve_own(const struct request *request, const JobRef *ref, const char *verb,
                      struct job_range *range);
/* Those two for one job, even if its id is that of an array. */
bool jobs_resolve_one(const struct request *request, const JobRef *ref, const char *verb,
                      struct job_range *range);
bool jobs_resolve_one_own(const struct request *request, uint64_t id, const char *verb);
/* For the job that the describer has found. It refuses nobody. */
bool jobs_may_read(const struct job_info_reader *at, const struct session *session, uint64_t id);

/*
 * If the sender is a job, and one of these jobs runs at another site than it does, refuses the
 * request and returns false.
 */
bool jobs_check_sites(const struct request *request, struct job_range range);
