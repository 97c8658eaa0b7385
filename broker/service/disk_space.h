/* Keeps enough of the disk in reserve that every accepted job can be recorded to its end. */
#pragma once

#include "broker/service/broker.h"

/*
 * Returns whether this many bytes and jobs can be added without touching that reserve. It logs each
 * change between full and not full.
 */
bool disk_has_room(struct broker *broker, uint64_t bytes, uint64_t new_jobs);
/* Returns whether there is room to start more jobs, beyond what the running ones need to end. */
bool disk_allows_starts(struct broker *broker);
