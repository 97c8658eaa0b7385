#include "tools/jobspec/script_kinds.h"

#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/lists.h"
#include "base/os/files.h"
#include "base/text.h"
#include "proto/files/paths.h"
#include "tools/jobspec/directives.h"

#define NO_SCRIPTS "c cc cpp cu go rs java m rmd qmd md json yaml yml toml csv"
#define SHELLS "sh bash dash zsh ksh csh tcsh"

const char *script_label(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

static const char *extension_of(const char *path)
{
    const char *dot = strrchr(path_base(path), '.');

    return dot ? dot + 1 : "";
}

const char *script_interpreter(const char *path)
{
    static const char *const known[][2] = {{"sh bash", "bash"}, {"py", "python3"}, {"r", "Rscript"},
                                           {"jl", "julia"},     {"pl", "perl"},    {"rb", "ruby"},
                                           {"js mjs", "node"},  {"lua", "lua"},    {"zsh", "zsh"}};
    const char *extension = extension_of(path);

    for (size_t i = 0; *extension && i < ARRAY_LEN(known); i++)
        if (list_has(known[i][0], extension))
            return known[i][1];
    return NULL;
}

/* Fails if the script's first command shows that it is not written for a shell. */
static bool starts_as_shell(const char *line, const char *path, struct error *error)
{
    static const char *const other_languages[] = {"import ", "from ",    "def ",  "print(",
                                                  "\"\"\"",  "library(", "using "};
    const char *name = script_label(path);
    int number = 1;

    for (; *line && !script_line_is_command(line); number++) {
        line = strchrnul(line, '\n');
        line += *line != '\0';
    }
    line += strspn(line, " \t");
    if (*line == '-')
        return FAIL(error,
                    "%s, line %d: this is an option, not a command; give --batch before a "
                    "file with a job on each line",
                    name, number);
    for (size_t i = 0; i < ARRAY_LEN(other_languages); i++)
        if (text_starts_with(line, other_languages[i]))
            return FAIL(error,
                        "%s, line %d: bash cannot run this; start the script with a line "
                        "like #!/usr/bin/env python3",
                        name, number);
    return true;
}

bool script_choose_interpreter(JobContext *context, const char *path, struct error *error)
{
    const char *interpreter = script_interpreter(path);

    if (blob_starts_with(context->script, "#!"))
        return true;
    if (list_has("ipynb", extension_of(path)))
        return FAIL(error,
                    "%s is a notebook, not a script; submit it as -- jupyter nbconvert "
                    "--execute --to notebook %s",
                    path, path);
    if (list_has(NO_SCRIPTS, extension_of(path)))
        return FAIL(error,
                    "%s is not a script that bash can run; put the command that uses it "
                    "after --",
                    path);
    if (!interpreter || strcmp(interpreter, "bash") == 0)
        return starts_as_shell((const char *)context->script.data, path, error);
    context->interpreter = (char *)interpreter;
    return true;
}

static bool is_shell_script(struct arena *arena, const JobContext *context)
{
    const char *text = (const char *)context->script.data;

    if (!text_starts_with(text, "#!"))
        return !*context->interpreter || list_has(SHELLS, context->interpreter);

    char *rest = arena_copy(arena, text, strcspn(text, "\n"));

    for (const char *word; (word = strsep(&rest, " \t/!"));)
        if (list_has(SHELLS, word))
            return true;
    return false;
}

/* Whether a shell script looks up its own path, as it must to find files beside itself. */
static bool asks_for_own_path(const char *text)
{
    return strstr(text, "BASH_SOURCE") || strstr(text, "${0%") || strstr(text, "${0:") ||
           ((strstr(text, "$0") || strstr(text, "${0}")) && strstr(text, "dirname"));
}

void script_note_folder(struct arena *arena, JobContext *context, const char *path,
                        bool runs_in_copy)
{
    struct path whole = path_format("%s", path), target;
    struct stat info;

    if (strcmp(path, "-") == 0 || lstat(path, &info) != 0 ||
        (is_shell_script(arena, context) && !asks_for_own_path((const char *)context->script.data)))
        return;
    /* Python looks for modules beside the file that a link leads to. */
    if (S_ISLNK(info.st_mode) && realpath(path, target.text) && stat(path, &info) == 0)
        whole = target;
    if (!S_ISREG(info.st_mode))
        return;

    const char *folder = dirname(whole.text), *here = blob_text(arena, context->directory);

    folder = runs_in_copy               ? path_below(arena, here, folder)
             : *folder == '/'           ? arena_strdup(arena, folder)
             : strcmp(folder, ".") == 0 ? here
                                        : arena_printf(arena, "%s/%s", here, folder);
    if (folder)
        context->script_folder = blob_of_text(folder);
}
