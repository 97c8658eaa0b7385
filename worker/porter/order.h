/* What a worker gives gpool-porter, on its standard input. Its one argument is the state folder. */
#pragma once

#include "proto/keys.h"
#include "worker/supervisor/order.h"

struct porter_order {
    uint64_t ticket, job_id;
    uint8_t owner_key[KEY_BYTES]; /* from a handshake that the job's user has signed */
    uint32_t uid, gid;
    pid_t supervisor;
    struct door_name door;
};
