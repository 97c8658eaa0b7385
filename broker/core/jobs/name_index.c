#include "broker/core/jobs/name_index.h"

struct name_entry {
    uint64_t user_and_name, job_id;
    struct tree_node in_core;
};

static int name_entry_order(const struct tree_node *a, const struct tree_node *b)
{
    const struct name_entry *x = CONTAINER_OF(a, struct name_entry, in_core),
                            *y = CONTAINER_OF(b, struct name_entry, in_core);

    return x->user_and_name != y->user_and_name ? COMPARE(x->user_and_name, y->user_and_name)
                                                : COMPARE(y->job_id, x->job_id);
}

static struct name_entry entry_for(const struct job *job)
{
    return (struct name_entry){(uint64_t)job->submission->user->id << 32 | job->name_hash, job->id};
}

/* The latest job comes first, so this finds the probe's job or the last one before it. */
static struct name_entry *seek(const struct core *core, struct name_entry probe)
{
    struct name_entry *found = TREE_ITEM(
        tree_seek(&core->name_index, &probe.in_core, name_entry_order), struct name_entry, in_core);

    return found && found->user_and_name == probe.user_and_name ? found : NULL;
}

void name_index_add(struct core *core, const struct job *job)
{
    if (!job->submission->user->has_names_indexed)
        return;

    struct name_entry *entry = xcalloc(1, sizeof(*entry));

    *entry = entry_for(job);
    tree_insert(&core->name_index, &entry->in_core, name_entry_order);
}

void name_index_remove(struct core *core, const struct job *job)
{
    struct user *user = job->submission->user;

    if (!user->has_names_indexed)
        return;

    struct name_entry *entry = seek(core, entry_for(job));

    tree_remove(&core->name_index, &entry->in_core);
    free(entry);
    user->has_names_indexed = user->unfinished > 0;
}

/* Goes from the latest submission backwards, and stops once it has found all of the user's jobs. */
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
    struct name_entry probe = entry_for(job);

    if (!job->submission->user->has_names_indexed)
        index_user(core, job->submission->user);
    probe.job_id--;

    const struct name_entry *found = seek(core, probe);

    return found ? found->job_id : 0;
}
