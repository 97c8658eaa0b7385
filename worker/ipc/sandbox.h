/*
 * What a supervisor and gpool-sandbox exchange, over a packet socket that is that program's
 * standard input.
 *
 * The supervisor sends one request and gets one reply. From then on the sandbox's init process
 * holds the socket. It is sent a pidfd of the job's first process, and exits once that process and
 * all others in the sandbox have ended. If the socket is closed it exits at once, which kills them.
 */
#pragma once

#include <linux/limits.h>

#include "base/os/address.h"
#include "base/os/files.h"

#define SANDBOX_PROGRAM "gpool-sandbox"

struct sandbox_request {
    uint32_t uid, gid;
    char account[LOGIN_NAME_MAX];
    struct path state, keys, scratch; /* the worker's folders, which the job must not see */
    struct path temporary;            /* made in the scratch folder, to hold /tmp and /var/tmp */
    struct path home, directory;
    bool in_copy;             /* the directory is the job's private copy */
    bool needs_stamp;         /* the directory must be the same one that its submitter saw */
    uint64_t directory_stamp; /* the submitter's folder_stamp of the directory, or 0 */
    struct address_text broker;
    char service_socket[64]; /* the abstract name at which a replica listens, or empty */
};

struct sandbox_reply {
    enum sandbox_result {
        SANDBOX_FAILED,
        SANDBOX_NO_DIRECTORY,
        SANDBOX_READY
    } result;
    /* The sandbox's process 1, by its id outside the sandbox. */
    pid_t init;
    struct error error;
};
