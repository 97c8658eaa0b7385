/* Tells a user which of their own jobs are the replicas of a service. */
#include <string.h>

#include "broker/api/handlers.h"
#include "broker/service/job_info.h"
#include "proto/model/job_spec.h"

enum {
    MOST_LISTED = 4 * MOST_REPLICAS
};

/*
 * Lists the newest service first. A replica that has ended is listed only if none is unfinished, so
 * that the client can say why the service is gone.
 */
void handle_find_service(const struct request *request)
{
    struct broker *broker = request->broker;
    const struct user *user = core_user(broker->core, request->session->principal->id);
    const char *name = request->message->find_service->name;
    uint32_t hash = core_name_hash(name);
    JobList list = JOB_LIST__INIT;
    uint64_t ended_id = 0;

    list.jobs = ARENA_ARRAY(request->arena, JobInfo *, MOST_LISTED);
    for (size_t i = user->services.len; i-- > 0 && list.n_jobs < MOST_LISTED;) {
        const struct service *service = &user->services.items[i];

        for (uint64_t id = service->id; service->name_hash == hash && list.n_jobs < MOST_LISTED &&
                                        id - service->id < service->replicas;
             id++) {
            JobInfo *job =
                core_job(broker->core, id) ? job_info_load(broker, request->arena, id) : NULL;

            if (job && strcmp(job->name, name) == 0)
                list.jobs[list.n_jobs++] = job;
            ended_id = job || ended_id ? ended_id : id;
        }
    }
    if (!list.n_jobs && ended_id && (*list.jobs = job_info_load(broker, request->arena, ended_id)))
        list.n_jobs = strcmp((*list.jobs)->name, name) == 0;
    session_charge_rows(request->session, list.n_jobs);
    reply(request, MESSAGE_OF(JOBS, jobs, &list));
}
