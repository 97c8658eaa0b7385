/* Users, who send files, seal and submit jobs, control them, and fetch their outputs. */
#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "proto/auth/sealed_submission.h"
#include "proto/auth/site_policy.h"
#include "tests/simulation/world.h"

static void take_submitted(struct person *user, const struct answer *answer)
{
    if (answer->message->body_case != MESSAGE__BODY_SUBMITTED) {
        count_event("submissions refused");
        return;
    }

    const Submitted *submitted = answer->message->submitted;

    log_line("has jobs %" PRIu64 " to %" PRIu64, submitted->id,
             submitted->id + submitted->count - 1);
    EACH_TASK (other)
        if (other->id - submitted->id < submitted->count)
            violation("job id %" PRIu64 " is given twice", other->id);
    for (uint32_t i = 0; i < user->task_count; i++) {
        user->first_task[i].id = submitted->id + i;
        user->first_task[i].group_size = i ? 1 : user->task_count;
        count_event("jobs acknowledged");
    }
    world.broker_has_changed = true;
}

static const struct member_site *site_named(const char *name)
{
    EACH_SITE (site)
        if (strcmp(site->name, name) == 0)
            return site;
    violation("the broker speaks of a site '%s'", name);
}

static Recipient *recipient_of(struct person *user, const SiteKeyInfo *info, struct arena *arena)
{
    const struct member_site *site = site_named(info->name);
    const SignedSealingKey **kept = &user->kept_keys[site->number];
    ARENA_NEW(arena, Recipient, recipient, RECIPIENT__INIT);
    struct error error;

    if (!sealing_key_is_same(*kept, info->sealing_key)) {
        const SignedSealingKey *chosen = sealing_key_choose(
            arena, site->admin->member.identity.site, *kept, info->sealing_key, (blob){0}, &error);

        if (!chosen)
            violation("%s cannot seal: %s", user->actor.name, error.text);
        if (*kept && chosen != *kept)
            count_event("jobs sealed to a later key");
        *kept = codec_clone(&world.arena, chosen);
    }
    recipient->site = info->name;
    recipient->site_key = key_blob(site->keys.public);
    recipient->sealing_key = sealing_key_read(arena, *kept)->key;
    return recipient;
}

static void seal_and_submit(struct person *user, const struct answer *answer)
{
    const SiteKeys *keys = answer->message->keys;
    Recipient *named[MOST_SITES], *lenders[MOST_SITES];
    struct arena arena = {0};
    struct sealing_sites sites = {recipient_of(user, keys->own, &arena), .named = named,
                                  .lenders = lenders};
    unsigned any_sites = 1U << user->site->number;
    struct error error;

    for (size_t i = 0; i < keys->n_others; i++) {
        const SiteKeyInfo *other = keys->others[i];

        named[sites.named_count++] = recipient_of(user, other, &arena);
        if (!site_policy_loan(site_policy_read(&arena, other->site_policy), user->site->name))
            continue;
        lenders[sites.lender_count++] = named[i];
        any_sites |= 1U << site_named(other->name)->number;
    }
    for (struct task *task = user->first_task; task < user->first_task + user->task_count; task++) {
        if (!task->sites && sites.lender_count)
            count_event("jobs that allow any site");
        task->sites = task->sites ? task->sites : any_sites;
    }

    Submission *submission = submission_seal(&arena, &user->member, &user->parts, &sites, &error);

    if (!submission)
        violation("%s cannot seal: %s", user->actor.name, error.text);
    person_ask(user, MESSAGE_OF(SUBMIT, submit, submission), (blob){0}, take_submitted);
    arena_free(&arena);
}

static void ask_for_keys(struct person *user)
{
    KeyQuery query = KEY_QUERY__INIT;
    KeyReport report = KEY_REPORT__INIT;
    char *names[MOST_SITES];
    unsigned named = 0;

    for (uint32_t i = 0; i < user->task_count; i++) {
        named |= user->first_task[i].sites;
        query.with_lenders |= !user->first_task[i].sites;
    }
    query.sites = names;
    EACH_SITE (site)
        if (named >> site->number & 1)
            names[query.n_sites++] = (char *)site->name;
    /* Only a restore can leave the broker with an older key than the user's. */
    report.newest = (SignedSealingKey *)user->kept_keys[user->site->number];
    query.report = world.was_restored ? &report : NULL;
    person_ask(user, MESSAGE_OF(READ_KEYS, read_keys, &query), (blob){0}, seal_and_submit);
}

static void take_upload(struct person *user, const struct answer *answer)
{
    if (answer->code == TRANSFER_DONE)
        ask_for_keys(user);
}

static void submit(struct person *user)
{
    FilesQuery query = FILES_QUERY__INIT;

    if (!jobs_invent(user))
        return;

    const FileManifest *manifest = user->parts.context->manifest;

    if (manifest)
        person_ask(user, MESSAGE_OF(OPEN_FILES, open_files, &query),
                   transfer_request(TRANSFER_COMMIT, codec_pack(&world.arena, manifest)),
                   take_upload);
    else
        ask_for_keys(user);
}

static void control(struct person *user, struct task *task)
{
    static const Action actions[] = {ACTION__ACTION_CANCEL, ACTION__ACTION_HOLD,
                                     ACTION__ACTION_RELEASE};
    Control control = CONTROL__INIT;
    JobRef ref = JOB_REF__INIT;

    control.action = actions[chance_below(ARRAY_LEN(actions))];
    control.job = &ref;
    ref.id = task->id;
    /* The first job's id stands for the whole submission. */
    for (uint32_t i = 0; i < task->group_size; i++) {
        task[i].was_cancelled |= control.action == ACTION__ACTION_CANCEL;
        task[i].is_restored &= control.action != ACTION__ACTION_RELEASE;
    }
    person_ask(user, MESSAGE_OF(CONTROL, control, &control), (blob){0}, NULL);
}

static void take_outputs(struct person *user, const struct answer *answer)
{
    if (answer->code != TRANSFER_DONE)
        return;

    const FileManifest *found =
        codec_unpack(&world.arena, &file_manifest__descriptor, answer->body);
    const JobRecord *attempt = user->call.grant->attempt->record;
    AttemptId id = attempt_id_of(user->first_task->id, attempt);

    if (found->nonce != outputs_manifest(&id).nonce && attempt->has_outputs)
        violation("job %" PRIu64 " has the outputs of another attempt", id.job_id);
    count_event("outputs fetched");
}

static void fetch(struct person *user, struct task *task)
{
    FilesQuery query = FILES_QUERY__INIT;
    JobRef ref = JOB_REF__INIT;

    ref.id = task->id;
    query.job = &ref;
    user->first_task = task;
    person_ask(user, MESSAGE_OF(OPEN_FILES, open_files, &query),
               transfer_request(TRANSFER_DESCRIBE, (blob){0}), take_outputs);
}

void user_decide(struct person *user)
{
    struct task *task = &world.tasks[chance_below(MAX(world.task_count, 1))];

    if (user->call.request)
        return;
    if (chance_below(2))
        submit(user);
    else if (task->id && task->owner == user)
        (task->has_outputs && task->final_state ? fetch : control)(user, task);
}
