/* Accepts a submission. All of it is checked before any of it is saved or queued. */
#include <string.h>

#include "base/clock.h"
#include "base/parse/dates.h"
#include "broker/api/handlers.h"
#include "broker/api/jobs/dependencies.h"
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

/* A job takes about 150 bytes of memory, and a submission about as much again. */
enum {
    MOST_UNFINISHED_JOBS = 10000000
};

/* What has been worked out about a submission while checking it. */
struct checked_submission {
    const JobRequest *request;
    struct merkle_tree tree;
    VEC(struct job_template) templates;
    struct planned_dependency_sets dependency_sets;
    outline_counts tally;
    struct job_origin origin;
    uint32_t job_count;
    const char *only_site;              /* if a job is the submitter, the site where it runs */
    char remaining[NAME_MAX_BYTES + 1]; /* the last site found to be in the grid still */
    bool names_qos, names_account, wants_mail;
    bool has_partitions; /* at one of its sites */
};

/* Returns the key in TABLE_REQUESTS under which the reply to this signed request is kept. */
static struct key nonce_key(const Signed *request, uint32_t user_id)
{
    struct hash id = request_id(request);
    struct key key = key_of_bytes(blob_of(id.bytes, HASH_BYTES));

    key_add_id(&key, user_id);
    return key;
}

/* Notes whether the names that the core drops from a job are dropped from all the jobs so far. */
static void note_rule_kinds(struct core *core, const JobSpec *spec,
                            struct checked_submission *checked)
{
    struct rule_kinds kinds = core_rule_kinds(core, spec->sites, spec->n_sites);
    const char *qos = spec->resources->qos, *account = spec->resources->account;

    checked->has_partitions |= kinds.has_partitions;
    checked->names_qos |= *qos != '\0';
    checked->names_account |=
        *account && !groups_named_account(&rules_none.groups,
                                          core_user(core, checked->origin.user_id)->name, account);
    checked->origin.ignores_qos &= !*qos || !kinds.has_qos;
    checked->origin.ignores_account &= !*account || !kinds.has_groups;
}

/* A job waits for a site that has no worker yet, but a site that is gone will never have one. */
static bool some_site_remains(struct broker *broker, const JobSpec *spec,
                              struct checked_submission *checked, struct error *error)
{
    const SiteRecord *site = NULL;

    if (spec_allows_site(spec, checked->origin.site) || spec_allows_site(spec, checked->remaining))
        return true;
    for (size_t i = spec->n_sites; i-- > 0;) {
        site = site_load(broker->store, &broker->arena, spec->sites[i]);
        if (!site->departure && !site->revoked) {
            snprintf(checked->remaining, sizeof(checked->remaining), "%s", spec->sites[i]);
            return true;
        }
    }
    return !site || FAIL(error, "site %s %s", spec->sites[0],
                         site->departure ? "has left the grid" : "was revoked");
}

static bool check_spec(struct broker *broker, const JobSpec *spec, bool in_batch,
                       struct checked_submission *checked, struct error *error)
{
    if (in_batch && spec->n_array)
        return FAIL(error, "a batch cannot hold an array; submit it apart");
    if (checked->only_site &&
        (spec->n_sites != 1 || strcmp(spec->sites[0], checked->only_site) != 0))
        return FAIL(error, "a job can submit jobs only to the site that runs it, %s",
                    checked->only_site);
    if (checked->only_site && !delegation_may_submit(spec, checked->origin.manifest != NULL, error))
        return false;
    if (!sites_exist(broker->store, spec->sites, spec->n_sites, error))
        return false;
    if (!request_agrees_with_spec(checked->request, spec, error) ||
        !some_site_remains(broker, spec, checked, error))
        return false;
    if ((!spec->n_sites || spec->any_site) && site_exists(broker->store, ANY_SITE))
        return FAIL(error, "--site any is ambiguous, since a site has that name; list the sites, "
                           "and write that one as @any");

    if (spec->deadline_us &&
        spec->deadline_us < broker->now_us + spec->resources->time_limit_s * SECOND_US)
        return FAIL(error, "the job cannot end by its deadline, %s; give a later one%s",
                    format_zoned_moment(spec->deadline_us).text,
                    spec->resources->time_limit_s ? ", or lower -t" : "");

    note_rule_kinds(broker->core, spec, checked);

    struct job_template template = core_make_template(broker->core, spec, &checked->origin);

    VEC_PUSH(checked->templates, template);
    checked->job_count += spec_task_count(spec);
    checked->wants_mail |= spec->mail != NULL;
    if (!core_may_submit(broker->core, checked->origin.user_id, &template, spec_task_count(spec),
                         &checked->tally, error)) {
        if (!checked->only_site)
            core_advise_other_sites(broker->core, checked->origin.user_id, template.request,
                                    broker->now_us, error);
        return false;
    }
    return dependencies_plan(broker, spec, checked->job_count - spec_task_count(spec),
                             &checked->dependency_sets, error);
}

static bool check_context(struct arena *arena, blob packed, struct job_origin *origin,
                          struct error *error)
{
    const JobContext *context = context_unpack(arena, packed, error);

    if (!context)
        return false;
    origin->directory =
        (context->sealed.len ? context->directory_hash
                             : get_big_endian(hash_of("gpool directory", context->directory).bytes,
                                              sizeof(uint64_t))) ^
        (uint64_t)origin->user_id << 1;
    origin->manifest = context->manifest;
    return true;
}

/* A site's users may rely on it that the broker stores none of their jobs readably. */
static bool check_is_sealed(struct store *store, const char *site, const JobRequest *request,
                            struct error *error)
{
    return request->n_recipients || !site_has_sealing_key(store, site) ||
           FAIL(error, "site %s takes only sealed jobs, which this gpool cannot make; upgrade it",
                site);
}

static bool check_submission(struct broker *broker, const struct session *session,
                             const Submission *submission, struct checked_submission *checked,
                             struct error *error)
{
    bool in_batch = submission->n_specs > 1;
    const uint8_t *signer =
        job_credentials_signer(broker, session, submission->delegated_key, error);

    checked->request = signer
                           ? submission_verify(&broker->arena, submission, signer,
                                               key_blob(broker->keys.public), &checked->tree, error)
                           : NULL;
    if (!checked->request ||
        !check_is_sealed(broker->store, session->principal->site, checked->request, error) ||
        !check_context(&broker->arena, submission->context, &checked->origin, error))
        return false;
    for (size_t i = 0; i < submission->n_specs; i++) {
        struct arena arena = {0};
        const JobSpec *spec = spec_unpack(&arena, submission->specs[i], error);
        bool taken = spec && check_spec(broker, spec, in_batch, checked, error);

        arena_free(&arena);
        if (!taken)
            return in_batch ? FAIL(error, "job %zu of the batch: %s", i + 1, error->text) : false;
    }
    if (core_totals(broker->core).unfinished + checked->job_count > MOST_UNFINISHED_JOBS)
        return FAIL(
            error,
            "the grid holds its limit of %d unfinished jobs; submit again when some have ended",
            MOST_UNFINISHED_JOBS);
    return disk_has_room(broker,
                         submission__get_packed_size(submission) + checked->tree.count * HASH_BYTES,
                         checked->job_count) ||
           FAIL(error, "the broker's disk is full, so it takes no new job; those that it has are "
                       "safe. Tell an operator, and submit again later");
}

static void accept_submission(struct broker *broker, const struct session *session,
                              const Submission *submission,
                              const struct checked_submission *checked, Submitted *submitted)
{
    SubmissionRecord record = SUBMISSION_RECORD__INIT;

    submitted->id = broker->counters.last_job_id + 1;
    broker->counters.last_job_id += checked->job_count;
    meta_save_counters(broker->store, &broker->counters);
    record.user_id = session->principal->id;
    record.job_count = checked->job_count;
    record.spec_count = (uint32_t)submission->n_specs;
    record.submitted_us = core_stamp(broker->core, broker->now_us);
    record.request = submission->request;
    record.signer = session->principal->claim->transport_key;
    record.directory = checked->origin.directory;
    record.delegated_key = submission->delegated_key;
    record.delegating_site = (char *)(checked->only_site ? checked->only_site : "");
    record.ignores_qos = checked->origin.ignores_qos && checked->names_qos;
    record.ignores_account = checked->origin.ignores_account && checked->names_account;
    if (checked->origin.manifest) {
        record.manifest = codec_clone(&broker->arena, checked->origin.manifest);
        record.manifest_id =
            blob_copy(&broker->arena, blob_of(manifest_id(record.manifest).bytes, HASH_BYTES));
        record.manifest->index = (blob){0};
        files_hold(broker, &record, 1);
    }
    submission_save(broker->store, submitted->id, &record, submission, &checked->tree);
    restart_index_save(broker->store, submitted->id, &record, checked->templates.items);
    core_submit(broker->core, submitted->id, record.user_id, record.submitted_us, record.job_count,
                checked->templates.items, checked->templates.len);
    VEC_EACH (dependency_set, checked->dependency_sets.all) {
        store_save(broker->store, TABLE_DEPENDENCY_SETS,
                   key_of_id(submitted->id + dependency_set->position),
                   dependency_set->prerequisites);
        core_add_dependency_set(broker->core, submitted->id + dependency_set->position,
                                dependency_set->prerequisites, broker->now_us);
    }
}

/* Returns the range of prices for one job of the submission, or NULL if nothing has a price. */
static Quote *quote_of(struct core *core, struct arena *arena,
                       const struct checked_submission *checked)
{
    Quote *all = NULL, each;
    struct error error;

    VEC_EACH (template, checked->templates) {
        if (!checked->has_partitions ||
            (template > checked->templates.items && template->request == template[-1].request) ||
            !core_quote(core, checked->origin.user_id, template->request, &each, &error))
            continue;
        all = all ? all : arena_copy(arena, &each, sizeof(each));
        all->charges_for_cores |= each.charges_for_cores;
        all->least_per_hour = MIN(all->least_per_hour, each.least_per_hour);
        all->most_per_hour = MAX(all->most_per_hour, each.most_per_hour);
        all->most_in_all = MIN(all->most_in_all, each.most_in_all) < 0
                               ? -1
                               : MAX(all->most_in_all, each.most_in_all);
    }
    return all && all->most_per_hour ? all : NULL;
}

static void add_notes(struct broker *broker, const struct checked_submission *checked,
                      Submitted *submitted)
{
    const struct {
        bool is_due;
        char *text;
    } notes[] = {{checked->origin.ignores_qos && checked->names_qos,
                  "--qos has no effect: no site of this job has a QoS"},
                 {checked->origin.ignores_account && checked->names_account,
                  "--account has no effect: no site of this job has accounts but its users' own"},
                 {checked->wants_mail && !broker->config.hook,
                  "--mail-type has no effect: this grid has no hook that could send mail"}};

    submitted->notes = ARENA_ARRAY(&broker->arena, char *, ARRAY_LEN(notes));
    for (size_t i = 0; i < ARRAY_LEN(notes); i++)
        if (notes[i].is_due)
            submitted->notes[submitted->n_notes++] = notes[i].text;
}

void handle_submit(const struct request *request)
{
    const Submission *submission = request->message->submit;
    struct broker *broker = request->broker;
    struct session *session = request->session;
    Submitted fresh = SUBMITTED__INIT;
    struct checked_submission checked = {.origin = {session->principal->site,
                                                    session->principal->id, .ignores_qos = true,
                                                    .ignores_account = true},
                                         .only_site = session->client.job_site};
    struct error error;

    if (!submission->request) {
        refuse(request, "the job does not carry its user's signature");
        return;
    }

    struct key key = nonce_key(submission->request, session->principal->id);

    /* A client that lost the reply sends the same request again. */
    Submitted *submitted =
        store_load(broker->store, TABLE_REQUESTS, key, request->arena, &submitted__descriptor);

    if (!submitted && check_submission(broker, session, submission, &checked, &error)) {
        submitted = &fresh;
        submitted->count = checked.job_count;
        if (!submission->is_trial) {
            accept_submission(broker, session, submission, &checked, submitted);
            store_save(broker->store, TABLE_REQUESTS, key, submitted);
        }
        submitted->quote = quote_of(broker->core, request->arena, &checked);
        add_notes(broker, &checked, submitted);
    }
    if (submitted)
        submitted->warning = (char *)core_submit_warning(broker->core, submitted->id,
                                                         broker->now_us, request->arena);
    if (submitted)
        reply(request, MESSAGE_OF(SUBMITTED, submitted, submitted));
    else
        refuse(request, "%s", error.text);
    VEC_EACH (template, checked.templates)
        core_drop_template(broker->core, template);
    VEC_FREE(checked.templates);
    VEC_FREE(checked.tally);
    VEC_FREE(checked.dependency_sets.all);
}
