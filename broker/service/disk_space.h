/* What the broker may still write, so that a full disk costs no job. */
#pragma once

#include "broker/service/broker.h"

/* Whether this much can be added, and every unfinished job still be saved to its end. */
bool disk_has_room(struct broker *broker, uint64_t bytes, uint64_t new_jobs);
/* Whether there is room to start further jobs, beside what the running ones need to end. */
bool disk_allows_starts(struct broker *broker);
