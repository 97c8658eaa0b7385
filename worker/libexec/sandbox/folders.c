#include "worker/libexec/sandbox/folders.h"

#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/folder_stamp.h"
#include "base/os/spawn.h"
#include "worker/libexec/sandbox/homes.h"

static bool covers(const struct folder_rule *rule)
{
    return rule && rule->use <= FOLDER_SCRATCH;
}

const struct folder_rule *folders_rule_for(const struct folder_plan *plan, const char *path)
{
    const struct folder_rule *found = NULL;

    VEC_EACH (rule, plan->rules) {
        if (!path_within(path, rule->path))
            continue;
        if (!found || strlen(rule->path) > strlen(found->path) ||
            (strlen(rule->path) == strlen(found->path) && rule->use < found->use))
            found = rule;
    }
    return found;
}

/* The path without symbolic links, or NULL if it does not exist. */
static const char *resolve(struct folder_plan *plan, const char *path)
{
    struct path real;

    return realpath(path, real.text) ? arena_strdup(&plan->arena, real.text) : NULL;
}

static void add_rule(struct folder_plan *plan, const char *path, enum folder_use use,
                     const char *source)
{
    if (path && strcmp(path, "/") != 0)
        VEC_PUSH(plan->rules, (struct folder_rule){path, use, source});
}

/* Hides the path, which must have no symbolic links, and every other mount of its folder. */
static void hide(struct folder_plan *plan, const mount_table *mounts, const char *path,
                 enum folder_use use, const char *source)
{
    path_list aliases = {0};

    add_rule(plan, path, use, source);
    if (path)
        mount_table_aliases(mounts, &plan->arena, path, &aliases);
    VEC_EACH (alias, aliases)
        add_rule(plan, *alias, FOLDER_HIDDEN, NULL);
    VEC_FREE(aliases);
}

static void hide_all(struct folder_plan *plan, const struct sandbox_request *request)
{
    /* `gpool up` keeps the broker's state there, under the same account as the worker's. */
    const char *broker_state = arena_printf(&plan->arena, "%s/../broker/.", request->state.text);
    const char *const closed[] = {"/run", "/var/run", request->state.text, request->keys.text,
                                  broker_state};
    mount_table mounts = mount_table_read(&plan->arena);
    path_list homes = homes_find(&plan->arena, &mounts, request->uid);

    hide(plan, &mounts, resolve(plan, "/tmp"), FOLDER_TEMPORARY,
         arena_printf(&plan->arena, "%s/tmp", request->temporary.text));
    hide(plan, &mounts, resolve(plan, "/var/tmp"), FOLDER_TEMPORARY,
         arena_printf(&plan->arena, "%s/var-tmp", request->temporary.text));
    hide(plan, &mounts, resolve(plan, request->scratch.text), FOLDER_SCRATCH, NULL);
    /* bubblewrap makes a new /dev, which holds only what these rules show. */
    add_rule(plan, "/dev", FOLDER_SCRATCH, NULL);
    hide(plan, &mounts, resolve(plan, "/dev/shm"), FOLDER_SCRATCH, NULL);
    for (size_t i = 0; i < ARRAY_LEN(closed); i++)
        hide(plan, &mounts, resolve(plan, closed[i]), FOLDER_HIDDEN, NULL);
    VEC_EACH (home, homes)
        hide(plan, &mounts, *home, FOLDER_HIDDEN, NULL);
    VEC_FREE(homes);
    VEC_FREE(mounts);
}

/* Shows the real path, and also the path as given, which may pass through a hidden link. */
static void show(struct folder_plan *plan, const char *path, enum folder_use use)
{
    const char *real = resolve(plan, path);

    add_rule(plan, real, use, real);
    if (real && !strstr(path, "/."))
        add_rule(plan, arena_strdup(&plan->arena, path), use, real);
}

/* A job calls srun and gpool, which may have been built or installed in a home. */
static void show_programs(struct folder_plan *plan, const struct sandbox_request *request)
{
    static const char *const names[] = {SANDBOX_PROGRAM, "gpool"};
    struct error error;
    struct path found;

    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        const char *program =
            spawn_find_program(names[i], &found, &error) ? resolve(plan, found.text) : NULL;
        const char *folder = program ? dirname(arena_strdup(&plan->arena, program)) : NULL;

        /* Only the file `gpool` is shown, since its folder may hold anything else. */
        if (folder && (request->uid == getuid() || folder_is_public(folder)))
            show(plan, i == 0 ? folder : program, FOLDER_READ_ONLY);
    }
}

static void show_home(struct folder_plan *plan, const struct sandbox_request *request)
{
    const char *real = resolve(plan, request->home.text);
    struct stat info;

    if (!real || stat(real, &info) != 0 || info.st_uid != request->uid)
        return;
    for (size_t i = plan->rules.len; i-- > 0;)
        if (plan->rules.items[i].use == FOLDER_HIDDEN &&
            strcmp(plan->rules.items[i].path, real) == 0)
            VEC_DROP(plan->rules, i);
    show(plan, request->home.text, FOLDER_WRITABLE);
}

/*
 * A guest can name any path, so a folder within /tmp or the scratch folder is shown only on proof
 * that the job was submitted from it. Its submitter then has access to that folder anyway.
 */
static void show_directory(struct folder_plan *plan, const struct sandbox_request *request)
{
    const char *real = resolve(plan, request->directory.text);
    const struct folder_rule *rule = real ? folders_rule_for(plan, real) : NULL;

    if (request->in_copy)
        show(plan, request->directory.text, FOLDER_WRITABLE);
    else if (covers(rule) && rule->use != FOLDER_HIDDEN &&
             request->directory_stamp & STAMP_HAS_BIRTH &&
             request->directory_stamp == folder_stamp(real))
        show(plan, real, FOLDER_WRITABLE);
}

static int compare_rules(const void *one, const void *other)
{
    const struct folder_rule *a = one, *b = other;
    int order = strcmp(a->path, b->path);

    return order ? order : COMPARE(a->use, b->use);
}

static void drop_redundant_rules(struct folder_plan *plan)
{
    size_t count = plan->rules.len;
    const char *last_path = "";

    qsort(plan->rules.items, count, sizeof(struct folder_rule), compare_rules);
    plan->rules.len = 0;
    for (size_t i = 0; i < count; i++) {
        struct folder_rule rule = plan->rules.items[i];
        const struct folder_rule *outer = folders_rule_for(plan, rule.path);

        if (strcmp(last_path, rule.path) == 0)
            continue;
        last_path = rule.path;
        if (rule.use == FOLDER_TEMPORARY || covers(&rule) != covers(outer))
            plan->rules.items[plan->rules.len++] = rule;
    }
}

void folders_plan(struct folder_plan *plan, const struct sandbox_request *request)
{
    hide_all(plan, request);
    show_home(plan, request);
    show_programs(plan, request);
    show_directory(plan, request);
    drop_redundant_rules(plan);
}
