#include "tools/submit/interactive.h"

#include <string.h>

#include "base/lists.h"
#include "base/os/files.h"

#define SHELLS "sh ash bash csh dash fish ksh mksh nu rbash tcsh xonsh zsh"
#define INTERPRETERS "ipython irb julia node python R"

static bool is_among(const char *list, const char *path)
{
    struct path name = path_format("%s", path_base(path));

    /* Drop the version, so that python3.12 counts as python. */
    name.text[strcspn(name.text, "0123456789")] = '\0';
    return list_has(list, name.text);
}

bool command_is_interactive(struct operands command)
{
    int at = 0;

    if (strcmp(path_base(command.words[0]), "env") == 0)
        for (at = 1; at < command.count && strchr(command.words[at], '=');)
            at++;
    if (at == command.count || !is_among(SHELLS, command.words[at]))
        return at + 1 == command.count && is_among(INTERPRETERS, command.words[at]);
    while (++at < command.count) {
        const char *word = command.words[at];

        if (list_has("-o +o --rcfile --init-file", word))
            at++;
        else if (*word != '-' || (word[1] != '-' && strchr(word, 'c')))
            return false;
    }
    return true;
}
