/* Finds the jobs that a request names, and checks that its sender may act on them. */
#pragma once

#include "broker/api/request.h"
#include "broker/service/job_info.h"

struct job_range {
    uint64_t first;
    uint32_t count;
    uint32_t owner_id;
};

/*
 * Finds the jobs that `ref` names, if the sender owns them or is an operator of the owner's site.
 * Otherwise it refuses the request and returns false. `verb` goes into the refusal, as in "only
 * they can cancel it".
 */
bool jobs_resolve(const struct request *request, const JobRef *ref, const char *verb,
                  struct job_range *range);
/* Like jobs_resolve, but not even an operator is allowed. */
bool jobs_resolve_own(const struct request *request, const JobRef *ref, const char *verb,
                      struct job_range *range);
/* Like the two above, but the id of an array or batch means only its first job. */
bool jobs_resolve_one(const struct request *request, const JobRef *ref, const char *verb,
                      struct job_range *range);
bool jobs_resolve_one_own(const struct request *request, uint64_t id, const char *verb);
/* Returns whether the sender may read the job that the reader is at. It sends no refusal. */
bool jobs_may_read(const struct job_info_reader *at, const struct session *session, uint64_t id);

/*
 * If the sender is a job, and one of these jobs runs at another site than it does, refuses the
 * request and returns false.
 */
bool jobs_check_sites(const struct request *request, struct job_range range);
