/* Takes a submission in: all of it is checked, and only then is any of it saved and queued. */
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/parse/dates.h"
#include "broker/api/handlers.h"
#include "broker/api/jobs/dependencies.h"
#include "broker/core/explain/other_sites.h"
#include "broker/core/fit/accounts.h"
#include "broker/core/fit/job_query.h"
#include "broker/core/fit/limits.h"
#include "broker/core/jobs/dependencies.h"
#include "broker/db/members.h"
#include "broker/db/meta.h"
#include "broker/db/restart_index.h"
#include "broker/db/submissions.h"
#include "broker/service/disk_space.h"
#include "broker/service/files.h"
#include "broker/service/job_credentials.h"
#include "proto/auth/delegation.h"
#include "proto/auth/job_request.h"
#include "proto/files/chunks.h"
#include "proto/model/job_spec.h"

/* Each takes about 150 bytes of memory, and each submission as much again. */
enum {
    MOST_UNFINISHED_JOBS = 10000000
};

struct intake {
    struct merkle_tree tree;
    VEC(struct job_template) orders;
    struct planned_dependency_sets dependency_sets;
    struct submit_tally tally;
    struct job_origin origin;
    uint32_t job_count;
    const char *only_site; /* for what a job submits */
    bool names_qos, names_account, wants_mail;
};

static struct key nonce_key(const Signed *request, uint32_t user_id)
{
    struct hash id = request_id(request);
    struct key key = key_of_bytes(blob_of(id.bytes, HASH_BYTES));

    key_add_id(&key, user_id);
    return key;
}

static bool take_spec(struct broker *broker, const JobSpec *spec, bool in_batch,
                      struct intake *intake, struct error *error)
{
    if (in_batch && spec->n_array)
        return FAIL(error, "a batch cannot hold an array; submit it apart");
    if (intake->only_site && (spec->n_sites != 1 || strcmp(spec->sites[0], intake->only_site) != 0))
        return FAIL(error, "a job can submit jobs only to the site that runs it, %s",
                    intake->only_site);
    if (intake->only_site &&
        !delegated_key_may_submit(spec, intake->origin.manifest != NULL, error))
        return false;
    if (!sites_exist(broker->store, spec->sites, spec->n_sites, error))
        return false;
    if (!spec->n_sites && site_exists(broker->store, ANY_SITE))
        return FAIL(error, "--site any is ambiguous, since a site has that name; list the sites, "
                           "and write that one as @any");

    if (spec->deadline_us &&
        spec->deadline_us < broker->now_us + spec->resources->time_limit_s * SECOND_US)
        return FAIL(error, "the job cannot end by its deadline, %s; give a later one%s",
                    format_zoned_moment(spec->deadline_us).text,
                    spec->resources->time_limit_s ? ", or lower -t" : "");

    struct job_template order = core_make_template(&broker->core, spec, &intake->origin);

    VEC_PUSH(intake->orders, order);
    intake->job_count += spec_task_count(spec);
    intake->names_qos |= *spec->resources->qos != '\0';
    intake->names_account |=
        *spec->resources->account &&
        strcasecmp(spec->resources->account,
                   queue_user(&broker->core.queue, intake->origin.user_id)->name) != 0;
    intake->wants_mail |= spec->mail != NULL;
    if (!core_may_submit(&broker->core, intake->origin.user_id, &order, spec_task_count(spec),
                         &intake->tally, error)) {
        if (!intake->only_site)
            other_sites_advise(&broker->core, intake->origin.user_id, order.request, broker->now_us,
                               error);
        return false;
    }
    return dependencies_plan(broker, spec, intake->job_count - spec_task_count(spec),
                             &intake->dependency_sets, error);
}

static bool take_context(struct broker *broker, blob packed, struct job_origin *origin,
                         struct error *error)
{
    const JobContext *context = context_unpack(&broker->arena, packed, error);

    if (!context)
        return false;
    origin->directory =
        get_big_endian(hash_of("gpool directory", context->directory).bytes, sizeof(uint64_t)) ^
        (uint64_t)origin->user_id << 1;
    origin->manifest = context->manifest;
    return true;
}

static bool examine(struct broker *broker, const struct session *session,
                    const Submission *submission, struct intake *intake, struct error *error)
{
    bool in_batch = submission->n_specs > 1;
    const uint8_t *signer =
        job_credentials_signer(broker, session, submission->delegated_key, error);

    if (!signer ||
        !submission_verify(&broker->arena, submission, signer, key_blob(broker->keys.public),
                           &intake->tree, error) ||
        !take_context(broker, submission->context, &intake->origin, error))
        return false;
    for (size_t i = 0; i < submission->n_specs; i++) {
        struct arena arena = {0};
        const JobSpec *spec = spec_unpack(&arena, submission->specs[i], error);
        bool taken = spec && take_spec(broker, spec, in_batch, intake, error);

        arena_free(&arena);
        if (!taken)
            return in_batch ? FAIL(error, "job %zu of the batch: %s", i + 1, error->text) : false;
    }
    if (broker->core.unfinished + intake->job_count > MOST_UNFINISHED_JOBS)
        return FAIL(
            error,
            "the grid holds its limit of %d unfinished jobs; submit again when some have ended",
            MOST_UNFINISHED_JOBS);
    return disk_has_room(broker,
                         submission__get_packed_size(submission) + intake->tree.count * HASH_BYTES,
                         intake->job_count) ||
           FAIL(error, "the broker's disk is full, so it takes no new job; those that it has are "
                       "safe. Tell an operator, and submit again later");
}

static void accept_submission(struct broker *broker, const struct session *session,
                              const Submission *submission, const struct intake *intake,
                              Submitted *submitted)
{
    SubmissionRecord record = SUBMISSION_RECORD__INIT;

    submitted->id = broker->counters.last_job_id + 1;
    broker->counters.last_job_id += intake->job_count;
    meta_save_counters(broker->store, &broker->counters);
    record.user_id = session->principal->id;
    record.job_count = intake->job_count;
    record.spec_count = (uint32_t)submission->n_specs;
    record.submitted_us = core_stamp(&broker->core, broker->now_us);
    record.request = submission->request;
    record.signer = session->principal->claim->transport_key;
    record.directory = intake->origin.directory;
    record.delegated_key = submission->delegated_key;
    record.delegating_site = (char *)(intake->only_site ? intake->only_site : "");
    record.ignores_qos = intake->origin.ignores_qos && intake->names_qos;
    record.ignores_account = intake->origin.ignores_account && intake->names_account;
    if (intake->origin.manifest) {
        record.manifest = codec_clone(&broker->arena, intake->origin.manifest);
        record.manifest_id =
            blob_copy(&broker->arena, blob_of(manifest_id(record.manifest).bytes, HASH_BYTES));
        record.manifest->index = (blob){0};
        files_hold(broker, &record, 1);
    }
    submission_save(broker->store, submitted->id, &record, submission, &intake->tree);
    restart_index_save(broker->store, submitted->id, &record, intake->orders.items);
    core_submit(&broker->core, submitted->id, record.user_id, record.submitted_us, record.job_count,
                intake->orders.items, intake->orders.len);
    VEC_EACH (dependency_set, intake->dependency_sets.all) {
        store_save(broker->store, TABLE_DEPENDENCY_SETS,
                   key_of_id(submitted->id + dependency_set->position),
                   dependency_set->prerequisites);
        core_add_dependency_set(&broker->core, submitted->id + dependency_set->position,
                                dependency_set->prerequisites, broker->now_us);
    }
}

/* For one job of it; NULL where nothing has a price. */
static Quote *quote_of(struct broker *broker, const struct intake *intake)
{
    Quote *all = NULL, each;
    struct error error;

    VEC_EACH (order, intake->orders) {
        if (!broker->core.rules->partitions.len ||
            (order > intake->orders.items && order->request == order[-1].request) ||
            !core_quote(&broker->core, order->request, &each, &error))
            continue;
        all = all ? all : arena_copy(&broker->arena, &each, sizeof(each));
        all->charges_for_cores |= each.charges_for_cores;
        all->least_per_hour = MIN(all->least_per_hour, each.least_per_hour);
        all->most_per_hour = MAX(all->most_per_hour, each.most_per_hour);
        all->most_in_all = MIN(all->most_in_all, each.most_in_all) < 0
                               ? -1
                               : MAX(all->most_in_all, each.most_in_all);
    }
    return all && all->most_per_hour ? all : NULL;
}

/* What would keep its first job waiting for good. */
static const char *warning_for(struct broker *broker, uint64_t id)
{
    struct core *core = &broker->core;
    struct job *job = core_job(core, id);
    struct error misfit;

    if (!tree_size(&core->cluster.nodes))
        return "no worker has joined yet, so the job waits for one that can hold it";
    if (job && job_is_blocked(job))
        return arena_printf(&broker->arena, "%s; it waits until it is cancelled",
                            dependency_sets_cause(core, &broker->arena, job));
    if (!job)
        return "";
    if (other_sites_explain_misfit(core, job, broker->now_us, &misfit))
        return arena_printf(&broker->arena, "the job waits, since %s", misfit.text);
    if (job->phase == PHASE_WAITING) {
        const char *reason = core_reach_reason(core, job, broker->now_us);

        if (reason)
            return arena_printf(
                &broker->arena, "it waits, since %s; see 'gpool why %" PRIu64 "'",
                strcmp(reason, "NotLent") == 0
                    ? "no node that could hold it is lent to it now"
                    : "the nodes that could hold it lack its directory, and it sends no files",
                id);
    }
    if (!core->rules->prepaid)
        return "";

    struct fit_query query = fit_query_for_job(core, job, broker->now_us);

    return limits_binding(&query) != LIMIT_FUNDS
               ? ""
               : arena_printf(&broker->arena,
                              "account %s has no money left, so the job waits for a top-up; see "
                              "'gpool balance'",
                              billing_account_name(core, job));
}

static void add_notes(struct broker *broker, const struct intake *intake, Submitted *submitted)
{
    const struct {
        bool is_due;
        char *text;
    } notes[] = {{intake->origin.ignores_qos && intake->names_qos,
                  "--qos has no effect: this grid has no QoS"},
                 {intake->origin.ignores_account && intake->names_account,
                  "--account has no effect: this grid has no accounts but its users' own"},
                 {intake->wants_mail && !broker->config.hook,
                  "--mail-type has no effect: this grid has no hook that could send mail"}};

    submitted->notes = ARENA_ARRAY(&broker->arena, char *, ARRAY_LEN(notes));
    for (size_t i = 0; i < ARRAY_LEN(notes); i++)
        if (notes[i].is_due)
            submitted->notes[submitted->n_notes++] = notes[i].text;
}

/* Where there is nothing to choose from, as in Slurm without accounting, any name will do. */
static struct intake intake_start(const struct broker *broker, const struct session *session)
{
    const struct rules *rules = broker->core.rules;

    return (struct intake){.origin = {session->principal->site, session->principal->id,
                                      .ignores_qos = !rules->qos.len,
                                      .ignores_account = !rules->groups.len},
                           .only_site = session->client.job_site};
}

void handle_submit(const struct request *request)
{
    struct broker *broker = request->broker;
    struct session *session = request->session;
    Submitted fresh = SUBMITTED__INIT;
    struct intake intake = intake_start(broker, session);
    struct error error;

    if (!request->message->submit->request) {
        refuse(request, "the job does not carry its user's signature");
        return;
    }

    struct key key = nonce_key(request->message->submit->request, session->principal->id);

    /* A client that lost the reply sends the same request again. */
    Submitted *submitted =
        store_load(broker->store, TABLE_REQUESTS, key, request->arena, &submitted__descriptor);

    if (!submitted && examine(broker, session, request->message->submit, &intake, &error)) {
        submitted = &fresh;
        submitted->count = intake.job_count;
        if (!request->message->submit->is_trial) {
            accept_submission(broker, session, request->message->submit, &intake, submitted);
            store_save(broker->store, TABLE_REQUESTS, key, submitted);
        }
        submitted->quote = quote_of(broker, &intake);
        add_notes(broker, &intake, submitted);
    }
    if (submitted)
        submitted->warning = (char *)warning_for(broker, submitted->id);
    if (submitted)
        reply(request, MESSAGE_OF(SUBMITTED, submitted, submitted));
    else
        refuse(request, "%s", error.text);
    VEC_EACH (order, intake.orders)
        core_drop_template(&broker->core, order);
    VEC_FREE(intake.orders);
    VEC_FREE(intake.dependency_sets.all);
}
