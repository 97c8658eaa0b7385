/* What `gpool map --stats` writes. */
#pragma once

#include "tools/tasks/client.h"

/* Closes the file. On failure errno says why. */
bool map_stats_write(FILE *file, const struct task_client *client, uint64_t failures);
