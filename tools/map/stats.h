/* Writes the JSON file of `gpool map --stats`. */
#pragma once

#include "tools/tasks/client.h"

/* Writes to the file and closes it. On failure, errno says why. */
bool map_stats_write(FILE *file, const struct task_client *client, uint64_t failures);
