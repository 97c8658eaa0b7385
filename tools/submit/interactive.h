/* Which commands need a terminal to be of use. */
#pragma once

#include "base/parse/flags.h"

/* Whether it is a shell or an interpreter that has been given no script or code to run. */
bool command_is_interactive(struct operands command);
