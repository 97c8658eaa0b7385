/* What a worker gives gpool-tunnel on standard input. Its one argument is the state folder. */
#pragma once

#include <net/if.h>

#include "base/text.h"
#include "proto/tasks/access_token.h"
#include "worker/ipc/terminal.h"

/* For a replica with a UDP port, this descriptor is the gateway's request socket. */
enum {
    TUNNEL_HELPER_GATEWAY_FD = 3
};

struct tunnel_helper_service {
    char name[NAME_MAX_BYTES + 1]; /* empty unless the job is a replica */
    struct service_key key;
    uint32_t grant_s;
    uint16_t port;
    bool is_on_loopback;
    char interface[IF_NAMESIZE]; /* the interface on which the gateway uses AF_XDP */
    struct error why_no_port;
};

struct tunnel_helper_request {
    uint64_t ticket, job_id;
    uint8_t owner_key[KEY_BYTES]; /* from a handshake that the job's user has signed */
    bool is_for_delegated_key;    /* the job that submitted this one signed it instead */
    bool is_sealed;
    struct hash proof_key; /* for a sealed job; see tunnel_proof_key */
    uint32_t uid, gid;
    pid_t supervisor;
    struct terminal_address terminal_address;
    struct tunnel_helper_service service;
};
