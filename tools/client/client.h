/*
 * The client's side of the protocol. This folder holds the requests that every user-facing program
 * makes of the broker; it does not parse options or print tables.
 *
 * A client sends one request at a time, and sends it again if the connection breaks.
 *
 * This folder may use base and proto.
 */
#pragma once

#include "base/clock.h"
#include "base/text.h"
#include "proto/auth/member.h"
#include "proto/net/connection.h"

#define CLIENT_PATIENCE_US (900 * SECOND_US)

struct client {
    struct member member;
    struct connection connection;
    const char *public_address; /* the address for tokens; NULL until the broker has answered */
    int64_t clock_offset_us;    /* the broker's clock minus this machine's */
    blob sealing_key;           /* the own site's newest, by the broker's word; it may be empty */
    char first_site[NAME_MAX_BYTES + 1]; /* empty until the broker has answered */
    bool keys_have_changed; /* as in the Refusal of the last request, if it was refused */
    bool patient;           /* wait minutes, not seconds, for a broker that is down */
    bool is_quiet;          /* do not say so while waiting for the broker */
    int interrupt_fd;       /* client_ask gives up once this is readable; -1 for none */
    /* Do not follow the site if it has moved. The notice is then left in `connection`. */
    bool stays;
    /*
     * The site moved while this client was connected. It connects no more until the caller has
     * dropped the job ids that it holds, which are the former grid's, and has cleared this.
     */
    bool has_former_ids;
    struct error early_failure; /* of client_connect_early; empty once it has been reported */
    bool interrupted, has_asked_ahead;
    /* The process ends after its next request, so the goodbye is sent along with that request. */
    bool asks_last;
    /*
     * These three are set only in a job that does not have its user's key. `member` then holds the
     * job's delegated key.
     */
    const JobCredential *credential;
    const Claim *job_site;
    struct keys connection_keys;
};

/*
 * Finds the key to act with: the user's in GPOOL_HOME, or else the credential of the job that this
 * process runs in, or else a new one, if a broker on this machine lets local accounts join. It does
 * not connect. Close the client whether or not this succeeds.
 */
bool client_open(struct client *client, struct error *error);
/* Fails if the client has only a job's credential. `what` completes the message "cannot ...". */
bool client_has_own_key(const struct client *client, const char *what, struct error *error);
/*
 * The site that the client acts at: its user's, or with a job's credential the site that runs that
 * job.
 */
const Claim *client_site(const struct client *client);
/* The name of the user's site, whose users, nodes and groups go by their plain names. */
const char *client_home(const struct client *client);
/* The user's name in full, as NAME@SITE. */
char *client_own_name(const struct client *client, struct arena *arena);
/* If the site has moved to another grid, this follows it, and changes `member`. */
bool client_connect(struct client *client, struct error *error);
/*
 * Connects, so that `member` is up to date before requests are made from it. If that fails, the
 * first request fails.
 */
void client_connect_early(struct client *client);
void client_close(struct client *client);
/* Sleeps, and returns false if `interrupt_fd` became readable. */
bool client_pause(struct client *client, int milliseconds);
/* Tries to connect until the broker answers, for longer if the client is `patient`. */
bool client_reconnect(struct client *client, struct error *error);

/*
 * Sends a request, connecting first if necessary, and returns the reply. Returns NULL with an error
 * if the broker refuses, cannot be reached, or replies with another kind than `expected`. The
 * names in the reply are those that the user would type; see local_names.h.
 */
const Message *client_ask(struct client *client, struct arena *arena, const Message *request,
                          Message__BodyCase expected, struct error *error);

/*
 * Sends the request of the next client_ask early, so that the caller can work while the broker
 * answers. Call it only straight after a reply.
 */
void client_ask_ahead(struct client *client, const Message *request);

/* Requeues one job, even if its id is also that of its array. A waiting job is left as it is. */
bool client_requeue(struct client *client, struct arena *arena, uint64_t job_id,
                    struct error *error);

/* Whether the message has the parts that protobuf allows to be absent. Check this before use. */
static inline bool job_info_is_whole(const JobInfo *job)
{
    return job && job->record && job->resources;
}

/*
 * Calls `visit` for each attempt that matches the query and that the user may see, in order of job.
 */
bool client_each_attempt(struct client *client, UsageQuery query,
                         void (*visit)(void *context, const UsageRow *row, const UsagePage *page),
                         void *context, struct error *error);
