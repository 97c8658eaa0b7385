/* Reads the #SBATCH and #GPOOL lines above a script's first command. */
#pragma once

#include "tools/jobspec/flags.h"

enum directives_result {
    DIRECTIVES_READ,
    DIRECTIVES_UNREADABLE,
    DIRECTIVES_BAD_OPTION
};

/* Sets values[option] for each option in the directives. An error names the script and the line. */
enum directives_result directives_read(struct arena *arena, const char *script, const char *name,
                                       const char **values, struct error *error);

/*
 * Returns what follows the #SBATCH or #GPOOL, or NULL if the line is not a directive. For this
 * function and the next, the line ends at a NUL or a line feed.
 */
const char *directive_rest(const char *line);
bool script_line_is_command(const char *line);
