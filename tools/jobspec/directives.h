/* The #SBATCH and #GPOOL lines above a script's first command. */
#pragma once

#include "tools/jobspec/flags.h"

enum directives_result {
    DIRECTIVES_READ,
    DIRECTIVES_UNREADABLE,
    DIRECTIVES_BAD_OPTION
};

/* Sets the values of the options that they give. An error names the line. */
enum directives_result directives_read(struct arena *arena, const char *script, const char *name,
                                       const char **values, struct error *error);

/* These take a line that ends at a NUL or a line feed. What follows its mark, or NULL: */
const char *directive_rest(const char *line);
bool script_line_is_command(const char *line);
