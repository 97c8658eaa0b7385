#include "tools/slurm/selection.h"
#include "base/log.h"
#include "tools/client/job_details.h"
#include "tools/client/submitted.h"

#include <string.h>

#include "base/lists.h"
#include "proto/model/gpu_model.h"
#include "proto/model/names.h"
#include "tools/client/job_list.h"
#include "tools/jobspec/array.h"
#include "tools/print/job_terms.h"
#include "tools/slurm/names.h"
#include "tools/submit/arguments.h"

/* Only Slurm has these states. They are accepted, and match no job. */
#define OTHER_STATES                                                                               \
    "BOOT_FAIL BF CONFIGURING CF COMPLETING CG DEADLINE DL REQUEUED RQ REQUEUE_HOLD RH RESIZING "  \
    "RS REVOKED RV SPECIAL_EXIT SE STOPPED ST SUSPENDED S"

static const char *const state_codes[] = {
    [JOB_STATE__PENDING] = "PD",        [JOB_STATE__RUNNING] = "R",
    [JOB_STATE__COMPLETED] = "CD",      [JOB_STATE__FAILED] = "F",
    [JOB_STATE__CANCELLED] = "CA",      [JOB_STATE__TIMEOUT] = "TO",
    [JOB_STATE__OUT_OF_MEMORY] = "OOM", [JOB_STATE__NODE_FAIL] = "NF",
    [JOB_STATE__PREEMPTED] = "PR"};

const char *selection_state_code(JobState state)
{
    return (size_t)state < ARRAY_LEN(state_codes) ? state_codes[state] : "?";
}

/* Returns a mask with a bit for each JobState in the list. A NULL list means all states. */
static unsigned parse_states(struct arena *arena, const struct usage *usage, const char *list)
{
    unsigned states = list ? 0 : ~0U;

    for (struct list_item item; list && list_next(&list, &item);) {
        unsigned found = list_item_is(item, "all") ? ~0U : 0;
        const char *word = arena_copy(arena, item.text, item.len);

        for (size_t i = 0; i < ARRAY_LEN(state_codes); i++)
            if (list_item_is(item, state_codes[i]) ||
                list_item_is(item, job_state_name((JobState)i)))
                found = 1U << i;
        if (!found && !list_has(OTHER_STATES, word))
            usage_error(usage, "'%s' is not a job state; write one like PENDING or R", word);
        states |= found;
    }
    return states;
}

JobRef *selection_parse_ids(struct arena *arena, const struct usage *usage, const char *list,
                            size_t *count)
{
    VEC(JobRef) refs = {0};

    for (struct list_item item; list_next(&list, &item);) {
        char *word = arena_copy(arena, item.text, item.len), *several = strstr(word, "_[");
        JobSpec tasks = JOB_SPEC__INIT;
        struct error error;

        if (!several) {
            word[strcspn(word, ".")] = '\0';
            VEC_PUSH(refs, job_ref_parse(usage, word));
            continue;
        }
        if (!array_parse(arena, several + 1, &tasks, &error))
            usage_error(usage, "'%s': %s", word, error.text);
        *several = '\0';

        JobRef ref = job_ref_parse(usage, word);

        ref.has_index = true;
        for (uint32_t i = 0, all = spec_task_count(&tasks); i < all; i++) {
            ref.index = spec_array_index(&tasks, i);
            VEC_PUSH(refs, ref);
        }
    }

    JobRef *kept = ARENA_ARRAY(arena, JobRef, refs.len + 1);

    for (*count = 0; *count < refs.len; ++*count)
        kept[*count] = refs.items[*count];
    VEC_FREE(refs);
    return kept;
}

const char *selection_job_partition(struct arena *arena, const JobInfo *job)
{
    return partition_word(arena, job_info_terms(job).partition,
                          job->record->node_id ? job->record->gpu_model
                                               : job->resources->gpu_model);
}

const JobInfo *selection_row_details(struct job_row *row)
{
    JobRef ref = JOB_REF__INIT;

    if (!row->has_asked) {
        ref.id = row->job->id;

        const Message *reply =
            context_ask(row->context, MESSAGE_OF(SHOW, show, &ref), MESSAGE__BODY_JOBS);
        JobInfo *info = reply && reply->jobs->n_jobs ? reply->jobs->jobs[0] : NULL;
        struct context *context = row->context;
        struct signed_job job;

        /* The broker refuses to show another user's job, and its columns then stay empty. */
        if (info &&
            job_details_unseal(&context->client, &context->arena, &ref, info, &job,
                               &context->error) &&
            signed_job_is_proven(&job, &context->error))
            row->details = info;
        row->is_doubtful = !row->details && (info || submitted_is_noted(&context->client, ref.id));
        if (row->is_doubtful)
            log_line("%s", context->error.text);
    }
    row->has_asked = true;
    return row->details;
}

struct search {
    struct context *context;
    const struct selection *wanted;
    unsigned states;
    JobRef *refs; /* sorted with by_ref */
    size_t ref_count;
    VEC(const char *) users;
    const char *accounts;
    struct typed_nodes nodes;
    struct job_listing listing;
};

static int by_ref(const void *a, const void *b)
{
    const JobRef *x = a, *y = b;

    return x->id != y->id                 ? COMPARE(x->id, y->id)
           : x->has_index != y->has_index ? COMPARE(x->has_index, y->has_index)
                                          : COMPARE(x->index, y->index);
}

static bool is_named(const struct search *search, const JobInfo *job)
{
    const JobRef refs[] = {{.id = job->id},
                           {.id = job->group_id},
                           {.id = job->group_id, .has_index = true, .index = job->index}};

    for (size_t i = 0; i < (job->group_id ? ARRAY_LEN(refs) : 1); i++)
        if (bsearch(&refs[i], search->refs, search->ref_count, sizeof(JobRef), by_ref))
            return true;
    return false;
}

static bool is_of_users(const struct search *search, const JobInfo *job)
{
    VEC_EACH (user, search->users)
        if (name_matches(*user, client_home(&search->context->client), name_split(job->user).name,
                         job->user_site))
            return true;
    return !search->wanted->users;
}

static bool is_in_partitions(const char *list, const JobInfo *job)
{
    struct arena arena = {0};
    const char *model = job->record->gpu_model;
    bool is_in =
        list_has(list, ANY_PARTITION) || list_has(list, selection_job_partition(&arena, job));

    for (struct list_item item; !is_in && list_next(&list, &item);) {
        const char *word = arena_copy(&arena, item.text, item.len);

        is_in =
            list_has(job->resources->partition, word) || (*model && gpu_model_matches(word, model));
    }
    arena_free(&arena);
    return is_in;
}

/* This does not use list_has, because a job's name may contain spaces, and its case matters. */
static bool has_name(const char *list, const char *name)
{
    for (size_t len = strlen(name); list; list = strchr(list, ','), list += list != NULL)
        if (strncmp(list, name, len) == 0 && (!list[len] || list[len] == ','))
            return true;
    return false;
}

static bool is_wanted(struct search *search, const JobInfo *job)
{
    const struct selection *wanted = search->wanted;
    Terms terms = job_info_terms(job);

    return (size_t)job->record->state < ARRAY_LEN(state_codes) &&
           search->states >> job->record->state & 1 && is_of_users(search, job) &&
           (!job->record->ended_us || job->record->ended_us >= wanted->since_us) &&
           (!wanted->until_us || job->submitted_us <= wanted->until_us) &&
           (!wanted->partitions || is_in_partitions(wanted->partitions, job)) &&
           (!wanted->names || has_name(wanted->names, job->name)) &&
           (!wanted->accounts || list_has(search->accounts, terms.account)) &&
           (!wanted->qos || list_has(wanted->qos, terms.qos)) &&
           names_include_node(&search->nodes, job->node, job->site);
}

static bool list_jobs(struct search *search, JobQuery query, struct job_listing *listing)
{
    struct context *context = search->context;

    return client_list_jobs(&context->client, &context->arena, query, listing, &context->error);
}

static int by_job_id(const void *a, const void *b)
{
    return COMPARE((*(JobInfo *const *)a)->id, (*(JobInfo *const *)b)->id);
}

/* Lists the jobs with the given ids. The id of an array or a batch brings all of its jobs. */
static bool list_named(struct search *search)
{
    JobQuery query = JOB_QUERY__INIT, group = JOB_QUERY__INIT;
    struct job_listing named = {0};

    qsort(search->refs, search->ref_count, sizeof(JobRef), by_ref);
    query.ids = ARENA_ARRAY(&search->context->arena, uint64_t, search->ref_count);
    for (size_t i = 0; i < search->ref_count; i++)
        if (search->refs[i].id && (!i || search->refs[i].id != search->refs[i - 1].id))
            query.ids[query.n_ids++] = search->refs[i].id;

    bool is_listed = !query.n_ids || list_jobs(search, query, &named);

    if (named.jobs.len)
        qsort(named.jobs.items, named.jobs.len, sizeof(JobInfo *), by_job_id);
    search->listing.now_us = named.now_us;
    group.finished_too = true;
    VEC_EACH (each, named.jobs) {
        JobInfo *job = *each;

        if (job->id == job->group_id) {
            group.from_id = job->id;
            group.last_id = job->id + job->group_size - 1;
            is_listed = is_listed && list_jobs(search, group, &search->listing);
        } else if (job->id > group.last_id) {
            VEC_PUSH(search->listing.jobs, job);
        }
    }
    VEC_FREE(named.jobs);
    return is_listed;
}

static bool list_unnamed(struct search *search)
{
    JobQuery query = JOB_QUERY__INIT;

    query.finished_too =
        (search->states & ~(1U << JOB_STATE__PENDING | 1U << JOB_STATE__RUNNING)) != 0;
    query.ended_since_us = search->wanted->since_us;
    query.user = search->users.len == 1 ? (char *)search->users.items[0] : "";
    return list_jobs(search, query, &search->listing);
}

static bool is_foldable(const JobInfo *job)
{
    return job->in_array && job->record->state == JOB_STATE__PENDING;
}

static bool fold_together(const JobInfo *x, const JobInfo *y)
{
    return is_foldable(x) && is_foldable(y) && x->group_id == y->group_id &&
           x->record->held == y->record->held;
}

static int by_fold(const void *a, const void *b)
{
    const JobInfo *x = ((const struct job_row *)a)->job, *y = ((const struct job_row *)b)->job;
    int x_kind = is_foldable(x) ? 1 + x->record->held : 0,
        y_kind = is_foldable(y) ? 1 + y->record->held : 0;

    return x_kind != y_kind ? COMPARE(x_kind, y_kind) : COMPARE(x->id, y->id);
}

static int by_place(const void *a, const void *b)
{
    return COMPARE(((const struct job_row *)a)->place, ((const struct job_row *)b)->place);
}

static const char *indices_of(struct arena *arena, const struct job_row *tasks, size_t count)
{
    struct buffer text = {0};

    for (size_t first = 0, last; first < count; first = last + 1) {
        for (last = first;
             last + 1 < count && tasks[last + 1].job->index == tasks[last].job->index + 1;)
            last++;
        buffer_printf(&text, "%s%u", first ? "," : "", tasks[first].job->index);
        if (last > first)
            buffer_printf(&text, "-%u", tasks[last].job->index);
    }
    if (tasks->job->throttle)
        buffer_printf(&text, "%%%u", tasks->job->throttle);

    const char *kept = arena_strdup(arena, buffer_text(&text));

    buffer_free(&text);
    return kept;
}

static void fold_arrays(struct arena *arena, struct job_rows *rows)
{
    size_t count = 0;

    qsort(rows->items, rows->count, sizeof(struct job_row), by_fold);
    for (size_t first = 0, end; first < rows->count; first = end) {
        struct job_row row = rows->items[first];

        for (end = first + 1; end < rows->count && fold_together(row.job, rows->items[end].job);
             end++)
            if (rows->items[end].place < row.place)
                row = rows->items[end];
        if (end - first > 1)
            row.indices = indices_of(arena, rows->items + first, end - first);
        rows->items[count++] = row;
    }
    rows->count = count;
    qsort(rows->items, rows->count, sizeof(struct job_row), by_place);
}

bool selection_find(struct context *context, const struct usage *usage,
                    const struct selection *selection, struct job_rows *rows)
{
    struct arena *arena = &context->arena;
    struct search search = {context, selection, parse_states(arena, usage, selection->states)};
    const char *users = selection->users;

    if (selection->ids)
        search.refs = selection_parse_ids(arena, usage, selection->ids, &search.ref_count);
    if (!context_client(context))
        return false;
    search.nodes = names_typed_nodes(&context->client, arena, selection->nodes, NULL);
    if (selection->accounts)
        search.accounts =
            names_typed_to_local(arena, client_home(&context->client), selection->accounts);
    for (struct list_item item; users && list_next(&users, &item);)
        VEC_PUSH(search.users,
                 names_grid_user(&context->client, arena, arena_copy(arena, item.text, item.len)));

    bool is_listed = selection->ids ? list_named(&search) : list_unnamed(&search);

    *rows = (struct job_rows){ARENA_ARRAY(arena, struct job_row, search.listing.jobs.len + 1)};
    VEC_EACH (job, search.listing.jobs) {
        if (selection->ids && !is_named(&search, *job))
            continue;
        rows->has_found_id |=
            !(*job)->record->ended_us || (*job)->record->ended_us >= selection->since_us;
        if (!is_wanted(&search, *job))
            continue;
        rows->items[rows->count] =
            (struct job_row){context, *job, NULL, search.listing.now_us, rows->count};
        rows->count++;
    }
    if (selection->folds_arrays)
        fold_arrays(arena, rows);
    VEC_FREE(search.listing.jobs);
    VEC_FREE(search.users);
    return is_listed;
}
