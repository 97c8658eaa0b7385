#include "tools/jobspec/sent_paths.h"

#include <string.h>

#define IMPORT_PATH "PYTHONPATH="

static int compare_paths(const void *one, const void *other)
{
    return strcmp(((const struct sent_path *)one)->path, ((const struct sent_path *)other)->path);
}

/*
 * Returns the path relative to the job's copy, or NULL unless it is the absolute path of a file (or
 * with `is_folder`, a folder) that was sent.
 */
static const char *place_in_copy(const struct send_plan *plan, const char *path, bool is_folder)
{
    struct sent_path key = {*path == '/' ? path_below(plan->arena, plan->directory, path) : NULL};

    if (!key.path)
        return NULL;
    if (strcmp(key.path, ".") == 0)
        return is_folder ? key.path : NULL;

    const struct sent_path *sent =
        bsearch(&key, plan->sent.items, plan->sent.len, sizeof(key), compare_paths);

    return sent && sent->is_folder == is_folder ? arena_printf(plan->arena, "./%s", key.path)
                                                : NULL;
}

/* The path may follow an option's name, as in --config=/home/kim/a.yaml. */
static void change_word(const struct send_plan *plan, blob *word)
{
    const char *text = blob_text(plan->arena, *word), *equals = strchr(text, '=');
    const char *path = *text != '/' && equals ? equals + 1 : text;
    const char *place = place_in_copy(plan, path, false);

    if (place)
        *word = blob_of_text(arena_printf(plan->arena, "%.*s%s", (int)(path - text), text, place));
}

static void change_variables(const struct send_plan *plan, blob *variables, size_t count)
{
    for (blob *variable = variables; variable < variables + count; variable++) {
        if (!blob_starts_with(*variable, IMPORT_PATH))
            continue;

        struct buffer changed = {0};

        buffer_printf(&changed, IMPORT_PATH);
        for (char *rest = blob_text(plan->arena, *variable) + strlen(IMPORT_PATH), *folder;
             (folder = strsep(&rest, ":"));) {
            const char *place = place_in_copy(plan, folder, true);

            buffer_printf(&changed, "%s%s", place ? place : folder, rest ? ":" : "");
        }
        *variable = blob_copy(plan->arena, blob_of(changed.data, changed.len));
        buffer_free(&changed);
    }
}

void sent_paths_make_relative(struct draft *draft, struct send_plan *plan)
{
    if (!plan->sent.len)
        return;
    qsort(plan->sent.items, plan->sent.len, sizeof(struct sent_path), compare_paths);
    change_variables(plan, draft->context.environment, draft->context.n_environment);
    VEC_EACH (packed, draft->specs) {
        if (!memmem(packed->data, packed->len, plan->directory, strlen(plan->directory)))
            continue;

        JobSpec *spec = codec_unpack(plan->arena, &job_spec__descriptor, *packed);

        /* For a script, argv[0] is only its name, so it stays as it is. */
        for (size_t i = draft->script != NULL; i < spec->n_argv; i++)
            change_word(plan, &spec->argv[i]);
        change_variables(plan, spec->variables, spec->n_variables);
        *packed = codec_pack(plan->arena, spec);
    }
}
