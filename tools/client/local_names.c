#include "tools/client/local_names.h"

#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "proto/model/codec.h"
#include "proto/model/queue_snapshot.h"

struct reader {
    struct arena *arena;
    struct naming naming;
};

static void convert(const struct reader *reader, char **names)
{
    *names = names_to_local(reader->arena, reader->naming, *names);
}

static void convert_attempt(const struct reader *reader, JobRecord *record, char **node)
{
    if (record) {
        record->reason =
            reason_to_local(reader->arena, reader->naming, record->reason, record->ended_by, *node);
        record->ended_by = ended_by_to_local(reader->arena, reader->naming, record->ended_by);
        if (record->terms)
            convert(reader, &record->terms->account);
    }
    convert(reader, node);
}

/* The job's resources stay as its user typed them. */
static void convert_job(const struct reader *reader, JobInfo *job)
{
    if (!job)
        return;
    convert(reader, &job->user);
    convert_attempt(reader, job->record, &job->node);
    for (size_t i = 0; i < job->n_earlier; i++)
        convert_attempt(reader, job->earlier[i]->record, &job->earlier[i]->node);
}

/* The first of each job's labels is its user. */
static void convert_labels(const struct reader *reader, QueueSnapshot *page)
{
    const char *label = blob_text(reader->arena, page->labels), *end = label + page->labels.len;
    char *user = "", *local = "";
    struct buffer out = {0};

    for (size_t i = 0; label < end; i++, label += strlen(label) + 1) {
        bool is_user = i % QUEUE_SNAPSHOT_LABELS == 0;

        if (is_user && strcmp(label, user) != 0) {
            local = user = (char *)label;
            convert(reader, &local);
        }
        buffer_add(&out, is_user ? local : label, strlen(is_user ? local : label) + 1);
    }
    if (out.len)
        page->labels = blob_copy(reader->arena, blob_of(out.data, out.len));
    buffer_free(&out);
}

static void convert_user(const struct reader *reader, UserInfo *user)
{
    convert(reader, &user->name);
    convert(reader, &user->account);
    for (size_t i = 0; i < user->n_accounts; i++)
        convert(reader, &user->accounts[i]);
}

static void convert_reservation(const struct reader *reader, Reservation *reservation)
{
    convert(reader, &reservation->users);
    convert(reader, &reservation->made_by);
    for (size_t i = 0; i < reservation->n_nodes; i++)
        convert(reader, &reservation->nodes[i]->name);
}

static void convert_rules(const struct reader *reader, RulesInfo *rules)
{
    for (size_t i = 0; i < rules->n_qos; i++)
        convert(reader, &rules->qos[i]->users);
}

static void convert_replies_about_jobs(const struct reader *reader, Message *reply)
{
    switch (reply->body_case) {
    case MESSAGE__BODY_JOBS:
        for (size_t i = 0; i < reply->jobs->n_jobs; i++)
            convert_job(reader, reply->jobs->jobs[i]);
        break;
    case MESSAGE__BODY_WAITED:
        for (size_t i = 0; i < reply->waited->n_failures; i++)
            convert_job(reader, reply->waited->failures[i]);
        break;
    case MESSAGE__BODY_LOG:
        convert_job(reader, reply->log->job);
        break;
    case MESSAGE__BODY_EXPLANATION:
        convert_job(reader, reply->explanation->job);
        break;
    case MESSAGE__BODY_TUNNEL_REPLY:
        convert_job(reader, reply->tunnel_reply->job);
        break;
    case MESSAGE__BODY_FILES:
        convert_job(reader, reply->files->info);
        if (reply->files->attempt)
            convert_attempt(reader, reply->files->attempt->record, &reply->files->attempt->node);
        break;
    case MESSAGE__BODY_QUEUE_SNAPSHOT:
        convert_labels(reader, reply->queue_snapshot);
        break;
    case MESSAGE__BODY_USAGE:
        for (size_t i = 0; i < reply->usage->n_rows; i++) {
            UsageRow *row = reply->usage->rows[i];

            convert(reader, &row->user);
            convert_attempt(reader, row->record, &row->node);
        }
        break;
    default:
        break;
    }
}

static void convert_replies_about_grid(const struct reader *reader, Message *reply)
{
    switch (reply->body_case) {
    case MESSAGE__BODY_NODES:
        for (size_t i = 0; i < reply->nodes->n_nodes; i++)
            convert(reader, &reply->nodes->nodes[i]->name);
        break;
    case MESSAGE__BODY_GPUS:
        for (size_t i = 0; i < reply->gpus->n_gpus; i++) {
            convert(reader, &reply->gpus->gpus[i]->node);
            convert(reader, &reply->gpus->gpus[i]->user);
        }
        break;
    case MESSAGE__BODY_USERS:
        for (size_t i = 0; i < reply->users->n_users; i++) {
            UserInfo *user = reply->users->users[i];

            convert_user(reader, user);
            for (size_t j = 0; j < user->n_at_lenders; j++)
                convert_user(reader, user->at_lenders[j]);
        }
        break;
    case MESSAGE__BODY_LEDGER:
        for (size_t i = 0; i < reply->ledger->n_balances; i++)
            convert(reader, &reply->ledger->balances[i]->account);
        break;
    case MESSAGE__BODY_RESERVATIONS:
        for (size_t i = 0; i < reply->reservations->n_reservations; i++)
            convert_reservation(reader, reply->reservations->reservations[i]);
        break;
    case MESSAGE__BODY_RULES:
        convert_rules(reader, reply->rules);
        for (size_t i = 0; i < reply->rules->n_other_sites; i++)
            convert_rules(reader, reply->rules->other_sites[i]);
        break;
    default:
        break;
    }
}

void local_names_apply(struct arena *arena, struct naming naming, Message *reply)
{
    if (!naming_changes_names(naming))
        return;
    convert_replies_about_jobs(&(struct reader){arena, naming}, reply);
    convert_replies_about_grid(&(struct reader){arena, naming}, reply);
}

char *local_name_of_job_node(struct arena *arena, const char *own_site, const char *typed)
{
    const char *node = getenv("GPOOL_NODE"), *site = getenv("SLURM_CLUSTER_NAME");
    const char *host = getenv("SLURM_JOB_NODELIST");

    if (!node || !site || !*typed ||
        (strcmp(typed, node) != 0 && !(host && strcmp(typed, host) == 0)))
        return (char *)typed;
    return names_typed_to_local(arena, own_site, arena_printf(arena, "%s@%s", node, site));
}
