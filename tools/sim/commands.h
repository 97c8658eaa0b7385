/* The subcommands of `gpool sim`. They need no context. */
#pragma once

#include "tools/print/subcommands.h"

command command_compare, command_etc, command_trace;
