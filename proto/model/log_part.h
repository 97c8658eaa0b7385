/* The size of a piece of a log, which the broker must know even if it cannot read the piece. */
#pragma once

#include "proto/job.pb-c.h"

enum {
    LOG_PART_SEAL_BYTES = 48 /* what sealing adds; see proto/auth/results.h */
};

static inline size_t log_part_size(const LogPart *part)
{
    return part->sealed.len > LOG_PART_SEAL_BYTES ? part->sealed.len - LOG_PART_SEAL_BYTES
                                                  : part->data.len;
}
