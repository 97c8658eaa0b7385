#include "tools/jobspec/command.h"

#include <glob.h>
#include <string.h>
#include <unistd.h>

#include "base/os/files.h"
#include "base/os/spawn.h"
#include "base/text.h"
#include "tools/jobspec/exports.h"
#include "tools/jobspec/script_kinds.h"

typedef VEC(blob) argument_list;

bool job_command_take_variables(struct arena *arena, const char **values, struct operands *command,
                                struct error *error)
{
    for (; text_is_assignment(*command->words); command->words++, command->count--) {
        const char *earlier = values[OPTION_ENV], *word = *command->words;

        if (command->count == 1)
            return FAIL(error, "'%s' sets a variable, and no command follows it", word);
        values[OPTION_ENV] =
            earlier ? arena_printf(arena, "%s" FLAG_SEPARATOR "%s", earlier, word) : word;
    }
    return true;
}

/* The prefix with which this process finds a relative path where the job would find it. */
static const char *prefix_for(struct arena *arena, const JobSpec *spec, const char *path)
{
    return *path == '/' || !spec->directory.len
               ? ""
               : arena_printf(arena, "%s/", blob_text(arena, spec->directory));
}

static bool add_matches(struct arena *arena, const JobSpec *spec, const char *pattern,
                        argument_list *arguments)
{
    const char *prefix = prefix_for(arena, spec, pattern);
    struct buffer whole = {0};
    glob_t found = {0};

    for (const char *at = prefix; *at; at++)
        buffer_printf(&whole, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    buffer_add_text(&whole, pattern);

    bool has_matches = glob(buffer_text(&whole), 0, NULL, &found) == 0;

    for (size_t i = 0; has_matches && i < found.gl_pathc; i++)
        VEC_PUSH(*arguments, blob_of_text(arena_strdup(arena, found.gl_pathv[i] + strlen(prefix))));
    globfree(&found);
    buffer_free(&whole);
    return has_matches;
}

bool job_command_expand(struct arena *arena, JobSpec *spec, char *const *patterns,
                        struct error *error)
{
    argument_list arguments = {0};
    bool is_valid = true;

    for (size_t i = 0; is_valid && i < spec->n_argv; i++) {
        if (patterns[i] && add_matches(arena, spec, patterns[i], &arguments))
            continue;
        /*
         * A * that matches nothing is an error. Words like layers=[1,2] and --include=*.py are
         * passed on unchanged, as in bash.
         */
        if (patterns[i] && strchr(patterns[i], '*') && !strchr(patterns[i], '='))
            is_valid = FAIL(error,
                            "no file matches %s; quote it to pass it as it is, or write -- bash -c "
                            "'...' to match files when the job starts",
                            blob_text(arena, spec->argv[i]));
        VEC_PUSH(arguments, spec->argv[i]);
    }

    bool has_grown = arguments.len > spec->n_argv;

    spec->argv = arena_copy(arena, arguments.items, arguments.len * sizeof(blob));
    spec->n_argv = arguments.len;
    VEC_FREE(arguments);
    return is_valid && (!has_grown || spec_validate(spec, error));
}

static void put_in_front(struct arena *arena, JobSpec *spec, const char *word)
{
    blob *longer = ARENA_ARRAY(arena, blob, spec->n_argv + 1);

    longer[0] = blob_of_text(word);
    memcpy(longer + 1, spec->argv, spec->n_argv++ * sizeof(blob));
    spec->argv = longer;
}

/* `line` is what follows the #!. As in the kernel, the rest after the program is one argument. */
static void add_named_interpreter(struct arena *arena, JobSpec *spec, const char *line)
{
    char *rest = text_trim(arena_copy(arena, line, strcspn(line, "\n")));
    const char *program = strsep(&rest, " \t");

    if (rest)
        put_in_front(arena, spec, text_trim(rest));
    if (*program)
        put_in_front(arena, spec, program);
}

void job_command_add_interpreter(struct arena *arena, JobSpec *spec)
{
    const char *name = blob_text(arena, spec->argv[0]), *interpreter = script_interpreter(name);
    bool is_path = strchr(name, '/') != NULL;

    if (!interpreter || (!is_path && spawn_is_on_path(name)))
        return;

    const char *path = arena_printf(arena, "%s%s", prefix_for(arena, spec, name), name);
    struct buffer text = {0};
    struct error unreadable;
    bool is_read = file_read_text(path, SCRIPT_MOST_BYTES, &text, &unreadable);

    if (is_read && !text_starts_with(buffer_text(&text), "#!"))
        put_in_front(arena, spec, interpreter);
    else if (is_read && (!is_path || access(path, X_OK) != 0))
        add_named_interpreter(arena, spec, buffer_text(&text) + strlen("#!"));
    buffer_free(&text);
}
