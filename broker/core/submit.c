/* Turns specs into templates, checks them against the rules, and adds their jobs. */
#include "base/clock.h"
#include "broker/core/core.h"
#include "broker/core/fit/admission.h"
#include "broker/core/fit/limits.h"
#include "broker/core/jobs/dependencies.h"
#include "broker/core/jobs/lifecycle.h"
#include "broker/core/model/job_index.h"
#include "broker/core/queue/queue.h"

/* The tasks of an array have one name, so with `singleton` they run one at a time. */
static uint32_t throttle_of(const JobSpec *spec)
{
    for (size_t i = 0; spec->n_array && i < spec->n_dependencies; i++)
        if (spec->dependencies[i]->kind == DEPENDENCY_KIND__DEPENDENCY_SINGLETON)
            return 1;
    return spec->n_array ? spec->throttle : 0;
}

static Reach reach_of(const JobSpec *spec, const struct job_origin *origin)
{
    Reach reach = REACH__INIT;
    unsigned hash = (unsigned)spec->directory_hash;

    reach.origin = (char *)origin->site;
    reach.sites = spec->sites;
    reach.n_sites = spec->n_sites;
    if (spec->directory.len)
        HASH_VALUE(spec->directory.data, (unsigned)spec->directory.len, hash);
    if (spec->directory.len || spec->directory_hash)
        reach.directory = (uint64_t)origin->user_id << 32 | hash;
    reach.needs_shared_files = !origin->manifest && !reach.directory;
    if (origin->manifest) {
        reach.manifest_bytes = origin->manifest->bytes;
        reach.samples = origin->manifest->samples;
        reach.n_samples = origin->manifest->n_samples;
    }
    return reach;
}

uint32_t core_name_hash(const char *name)
{
    unsigned hash;

    HASH_VALUE(name, (unsigned)strlen(name), hash);
    return *name ? hash | 1 : 0;
}

struct job_template core_make_template(struct core *core, const JobSpec *spec,
                                       const struct job_origin *origin)
{
    Reach reach = reach_of(spec, origin);
    Resources wanted = *spec->resources;

    if (origin->ignores_qos)
        wanted.qos = "";
    if (origin->ignores_account)
        wanted.account = "";
    return (struct job_template){origin->keeps_names
                                     ? request_get(&core->requests, &wanted, &reach)
                                     : request_get_for_new_job(&core->requests, wanted, &reach),
                                 spec->hold,
                                 (uint8_t)spec->max_attempts,
                                 spec->nice,
                                 throttle_of(spec),
                                 core_name_hash(spec->name),
                                 spec->deadline_us,
                                 origin->directory,
                                 spec->replica_mode != REPLICA_MODE__REPLICA_MODE_NONE};
}

void core_drop_template(struct core *core, struct job_template *template)
{
    request_release(&core->requests, template->request);
}

bool core_may_submit(struct core *core, uint32_t user_id, const struct job_template *template,
                     uint32_t count, outline_counts *so_far, struct error *error)
{
    struct resource_request *outline = request_outline(&core->requests, template->request);

    outline_counts_add(so_far, outline, count);
    if (admission_allows(core, queue_user(&core->queue, user_id), template->request, so_far, error))
        return true;
    outline_counts_add(so_far, outline, -(int64_t)count);
    return false;
}

static void note_service(struct core *core, struct user *user, struct service service)
{
    enum {
        ENDED_KEPT = 16
    };
    size_t kept = 0;

    /*
     * Ended services are dropped only when the vector is full, so that a submission costs little.
     */
    if (user->services.len == user->services.cap) {
        for (size_t i = 0; i < user->services.len; i++) {
            struct service old = user->services.items[i];
            const struct submission *live = core_submission_from(core, old.id);

            if (user->services.len - i <= ENDED_KEPT || (live && live->id <= old.id))
                user->services.items[kept++] = old;
        }
        user->services.len = kept;
    }
    VEC_PUSH(user->services, service);
}

void core_submit(struct core *core, uint64_t id, uint32_t user_id, int64_t stamp_us,
                 uint32_t job_count, const struct job_template *templates, size_t template_count)
{
    struct submission *submission =
        xcalloc(1, sizeof(*submission) + job_count * sizeof(struct job));

    *submission = (struct submission){
        .id = id,
        .user = queue_user(&core->queue, user_id),
        .submitted_us = stamp_us,
        .job_count = job_count,
        .directory = templates[0].directory,
        .has_manifest = templates[0].request->reach->manifest_bytes > 0,
        .throttle = templates[0].throttle,
        .expiry_us = NEVER_US,
    };
    job_index_add(core, submission);
    core->last_stamp_us = MAX(core->last_stamp_us, stamp_us);
    if (templates[0].is_replica)
        note_service(
            core, submission->user,
            (struct service){id, template_count > 1 ? 1 : job_count, templates[0].name_hash});
    for (uint32_t i = 0; i < job_count; i++) {
        const struct job_template *template = &templates[template_count > 1 ? i : 0];
        struct job *job = &submission->jobs[i];

        *job = (struct job){.id = id + i,
                            .submission = submission,
                            .request = template->request,
                            .max_attempts = template->max_attempts,
                            .nice = template->nice,
                            .is_replica = template->is_replica,
                            .is_restored = core->holds_restored && id < core->first_job_id &&
                                           template->max_attempts,
                            .name_hash = template->name_hash,
                            .deadline_us = template->deadline_us};
        job->request->references++;
        job_set_phase(core, job, template->hold ? PHASE_HELD : PHASE_WAITING);
    }
}

void core_add_dependency_set(struct core *core, uint64_t first_id,
                             const Prerequisites *prerequisites, int64_t now_us)
{
    dependency_sets_add(core, first_id, prerequisites, now_us);
}

struct resource_request *core_request_of_key(struct core *core, blob key)
{
    return request_of_key(&core->requests, key);
}
