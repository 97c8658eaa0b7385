#include "worker/attempt/sandboxes.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os/spawn.h"
#include "base/text.h"
#include "proto/tasks/access_token.h"
#include "worker/attempt/table.h"
#include "worker/sandbox/sandbox.h"

#define TEMPORARY_PREFIX "tmp-"
#define TRY_AGAIN_US (30 * SECOND_US)
#define POLL_AGAIN_US (10 * MILLISECOND_US)
enum {
    FIRST_TRIAL_TIMEOUT_MS = 10000
};

/* Returns the folder for a sandbox's /tmp and /var/tmp. For a trial, `id` has a job id of 0. */
static struct path temporary_folder(const struct worker *worker, const AttemptId *id)
{
    return path_format("%s/" TEMPORARY_PREFIX "%" PRIu64 "-%" PRIu64 "-%u", worker->staging.scratch,
                       id->job_id, id->epoch, id->serial);
}

static void add_existing_folder(void *context, const char *name)
{
    struct sandboxes *sandboxes = context;
    AttemptId id = ATTEMPT_ID__INIT;

    /* NOLINTNEXTLINE(cert-err34-c): a number out of range would only name another folder */
    if (sscanf(name, TEMPORARY_PREFIX "%" SCNu64 "-%" SCNu64 "-%u", &id.job_id, &id.epoch,
               &id.serial) == 3)
        VEC_PUSH(sandboxes->with_folders, id);
}

/*
 * Removes the folder in the background, since it may be large. A plain `rm` is safe, because no
 * process of the job is left to change the folder meanwhile.
 */
static void remove_folder(const struct worker *worker, const AttemptId *id)
{
    struct path folder = temporary_folder(worker, id);
    char *argv[] = {
        "/bin/sh", "-c",
        "PATH=/usr/bin:/bin; rm -rf \"$0\" || { chmod -R u+rwX \"$0\"; rm -rf \"$0\"; }",
        folder.text, NULL};
    struct error error;

    if (spawn_program(argv, (int[]){-1, -1, -1}, 3, &error) < 0)
        log_line("%s", error.text);
}

static void remove_unused_folders(struct worker *worker)
{
    struct sandboxes *sandboxes = &worker->sandboxes;

    for (size_t i = sandboxes->with_folders.len; i-- > 0;) {
        const AttemptId *id = &sandboxes->with_folders.items[i];
        const struct attempt *attempt = attempts_find(worker, id);

        if (id->job_id ? attempt && attempt->state < ATTEMPT_ENDED : sandboxes->trial_fd)
            continue;
        remove_folder(worker, id);
        VEC_DROP(sandboxes->with_folders, i);
    }
}

static void record_trial_result(struct worker *worker, const char *fault)
{
    struct sandboxes *sandboxes = &worker->sandboxes;
    struct error before = sandboxes->fault;

    error_set(&sandboxes->fault, "%s", fault);
    text_repair(sandboxes->fault.text);
    if (strcmp(before.text, sandboxes->fault.text) == 0)
        return;
    if (*fault)
        log_line("takes no guests, since it cannot make a sandbox: %s", sandboxes->fault.text);
    else
        log_line("takes guests again");
    /* A guest's launch that failed before the trial must not keep the site's own jobs away. */
    health_clear_launch_fault(&worker->health);
    worker->inventory.sandbox_fault = sandboxes->fault.text;
    health_note_inventory_change(&worker->health);
}

static void start_trial(struct worker *worker)
{
    struct sandboxes *sandboxes = &worker->sandboxes;
    AttemptId id = ATTEMPT_ID__INIT;
    struct error error;

    id.epoch = (uint64_t)clock_wall_us();
    sandboxes->last_trial_us = clock_steady_us();
    VEC_PUSH(sandboxes->with_folders, id);

    int fd =
        sandbox_trial_start(worker->staging.scratch, temporary_folder(worker, &id).text, &error);

    if (fd < 0)
        record_trial_result(worker, error.text);
    sandboxes->trial_fd = MAX(fd, 0);
}

static void poll_trial(struct worker *worker, int timeout_ms)
{
    struct sandboxes *sandboxes = &worker->sandboxes;

    if (!sandboxes->trial_fd ||
        poll(&(struct pollfd){sandboxes->trial_fd, POLLIN}, 1, timeout_ms) <= 0)
        return;
    record_trial_result(worker, sandbox_trial_finish(sandboxes->trial_fd).text);
    sandboxes->trial_fd = 0;
}

/*
 * A trial runs at the start, after any launch has failed, and now and then while trials fail. A
 * worker that can get no guests runs none, and so needs neither bubblewrap nor slirp4netns.
 */
static bool trial_is_due(struct worker *worker)
{
    struct sandboxes *sandboxes = &worker->sandboxes;
    const struct account_rules *rules = &worker->verifier.rules;
    bool lends = worker->verifier.site_policy.terms->n_loans && (rules->run_as || rules->map.path);

    if (sandboxes->trial_fd || !(lends || rules->guests.first))
        return false;
    if (worker->health.launch_fault_until_us > sandboxes->seen_launch_fault_us) {
        sandboxes->seen_launch_fault_us = worker->health.launch_fault_until_us;
        return true;
    }
    return !sandboxes->last_trial_us ||
           (*sandboxes->fault.text && clock_steady_us() >= sandboxes->last_trial_us + TRY_AGAIN_US);
}

int64_t sandboxes_step(struct worker *worker)
{
    if (trial_is_due(worker))
        start_trial(worker);

    bool is_trying = worker->sandboxes.trial_fd;

    poll_trial(worker, 0);
    remove_unused_folders(worker);
    /* One more step must follow the end of a trial, to report its result to the broker. */
    return is_trying ? clock_steady_us() + POLL_AGAIN_US : NEVER_US;
}

void sandboxes_open(struct worker *worker)
{
    struct stat info;

    /* The folder is usually in /var/tmp, where another account could have created it first. */
    if (lstat(worker->staging.scratch, &info) == 0 && S_ISDIR(info.st_mode) &&
        info.st_uid == geteuid())
        folder_each(worker->staging.scratch, add_existing_folder, &worker->sandboxes);
    if (trial_is_due(worker))
        start_trial(worker);
    poll_trial(worker, FIRST_TRIAL_TIMEOUT_MS);
}

void sandboxes_close(struct sandboxes *sandboxes)
{
    if (sandboxes->trial_fd)
        close(sandboxes->trial_fd);
    VEC_FREE(sandboxes->with_folders);
}

EndReason sandboxes_plan(struct worker *worker, struct arena *arena, const AttemptId *id,
                         const struct verified_job *job, const struct sandbox_request **planned,
                         struct error *error)
{
    const char *node = worker_node_name(worker);
    const JobSpec *spec = job->spec;

    if (*worker->sandboxes.fault.text) {
        error_set(error, "node %s takes no guests, since it cannot make a sandbox: %s", node,
                  worker->sandboxes.fault.text);
        /* The broker knows which users are of another site, but not which lack an account. */
        return job->loan ? END_REASON__END_REASON_NOT_LENT : END_REASON__END_REASON_UNMAPPED;
    }
    /* The stager reads outputs from outside the sandbox, which is safe only in a private copy. */
    if (spec->n_fetch && spec->directory.len) {
        error_set(error,
                  "it is a guest on node %s, and cannot fetch from a directory of that node; use "
                  "--send instead of -D, and write the outputs in the job's copy",
                  node);
        return END_REASON__END_REASON_LAUNCH_FAILED;
    }

    struct sandbox_request *request = arena_alloc(arena, sizeof(*request));

    *planned = request;
    *request = (struct sandbox_request){
        .uid = job->account->uid,
        .gid = job->account->gid,
        .state = worker->state,
        .keys = member_user_folder(),
        .scratch = path_format("%s", worker->staging.scratch),
        .temporary = temporary_folder(worker, id),
        .home = path_format("%s", job->account->home),
        .needs_stamp = spec->n_fetch && !job->context->manifest,
        .directory_stamp = spec->directory.len ? 0 : job->context->directory_stamp};
    snprintf(request->account, sizeof(request->account), "%s", job->account->name);
    snprintf(request->broker.text, sizeof(request->broker.text), "%s",
             worker->member.membership->grid->address);
    if (spec->replica_mode) {
        struct service_key key = service_key_of(&worker->member, id);

        snprintf(request->service_socket, sizeof(request->service_socket), "%s",
                 service_listener(&key).text);
    }
    VEC_PUSH(worker->sandboxes.with_folders, attempt_id_copy(id));
    return END_REASON__END_REASON_NONE;
}
