#include "broker/core/jobs/name_index.h"

struct namesake {
    uint64_t user_and_name, job_id;
    struct tree_node in_core;
};

static int namesake_order(const struct tree_node *a, const struct tree_node *b)
{
    const struct namesake *x = CONTAINER_OF(a, struct namesake, in_core),
                          *y = CONTAINER_OF(b, struct namesake, in_core);

    return x->user_and_name != y->user_and_name ? COMPARE(x->user_and_name, y->user_and_name)
                                                : COMPARE(y->job_id, x->job_id);
}

static struct namesake entry_for(const struct job *job)
{
    return (struct namesake){(uint64_t)job->submission->user->id << 32 | job->name_hash, job->id};
}

/* The latest job comes first, so this finds the probe's job or the last one before it. */
static struct namesake *seek(const struct core *core, struct namesake probe)
{
    struct namesake *found = TREE_ITEM(tree_seek(&core->name_index, &probe.in_core, namesake_order),
                                       struct namesake, in_core);

    return found && found->user_and_name == probe.user_and_name ? found : NULL;
}

void name_index_add(struct core *core, const struct job *job)
{
    if (!job->submission->user->has_names_indexed)
        return;

    struct namesake *entry = xcalloc(1, sizeof(*entry));

    *entry = entry_for(job);
    tree_insert(&core->name_index, &entry->in_core, namesake_order);
}

void name_index_remove(struct core *core, const struct job *job)
{
    struct user *user = job->submission->user;

    if (!user->has_names_indexed)
        return;

    struct namesake *entry = seek(core, entry_for(job));

    tree_remove(&core->name_index, &entry->in_core);
    free(entry);
    user->has_names_indexed = user->unfinished > 0;
}

/* From the latest submission backwards, and only until all of the user's jobs have been found. */
static void index_user(struct core *core, struct user *user)
{
    uint64_t left = user->unfinished;
    const struct tree_node *at = core->submissions.root;

    user->has_names_indexed = true;
    while (at->child[1])
        at = at->child[1];
    for (; left; at = tree_previous(at)) {
        const struct submission *each = CONTAINER_OF(at, struct submission, in_core);

        for (uint32_t i = 0; each->user == user && i < each->job_count; i++) {
            if (each->jobs[i].phase == PHASE_ABSENT)
                continue;
            name_index_add(core, &each->jobs[i]);
            left--;
        }
    }
}

uint64_t name_index_previous(struct core *core, const struct job *job)
{
    struct namesake probe = entry_for(job);

    if (!job->submission->user->has_names_indexed)
        index_user(core, job->submission->user);
    probe.job_id--;

    const struct namesake *found = seek(core, probe);

    return found ? found->job_id : 0;
}
