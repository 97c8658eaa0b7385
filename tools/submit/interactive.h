/* Recognizes commands that are useless without a terminal. */
#pragma once

#include "base/parse/flags.h"

/* Whether the command is a shell or an interpreter that was given no script or code to run. */
bool command_is_interactive(struct operands command);
