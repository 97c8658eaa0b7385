/* The subcommands of `gpool sim`. They talk to no broker, so their context is NULL. */
#pragma once

#include "tools/print/menu.h"

command command_compare, command_etc, command_trace;
