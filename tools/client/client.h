/* A user's conversation with the broker: one request at a time, sent again if the link breaks. */
#pragma once

#include "base/clock.h"
#include "proto/auth/membership.h"
#include "proto/net/connection.h"

#define CLIENT_PATIENCE_US (900 * SECOND_US)

struct client {
    struct member member;
    struct connection connection;
    const char *public_address; /* the broker's, once it has answered */
    int64_t clock_offset_us;    /* the broker's clock less this machine's */
    bool patient;               /* outwait a broker's restart for minutes, not seconds */
    bool is_quiet;              /* it does not say that it is waiting for the broker */
    int interrupt_fd;           /* once readable, client_ask gives up; -1 for none */
    bool interrupted, has_asked_ahead;
    bool asks_last; /* the process ends after its next request, so the goodbye goes with that */
    /* In a job that lacks its user's key. The member's keys are then a deputy's. */
    const JobCredential *credential;
    const Claim *job_site;
    struct keys connection_keys;
};

/*
 * Loads the user's key from GPOOL_HOME, or takes the credential of the job that it runs in, or
 * joins a broker on this machine that lets it. Close the client whether or not this succeeds.
 */
bool client_open(struct client *client, struct error *error);
/* `what` completes "cannot ...". */
bool client_has_own_key(const struct client *client, const char *what, struct error *error);
/* The site that it acts at: its user's, or with a job's credential the one that runs that job. */
const Claim *client_site(const struct client *client);
/* The user's name in full, as NAME@SITE. */
char *client_own_name(const struct client *client, struct arena *arena);
bool client_connect(struct client *client, struct error *error);
void client_close(struct client *client);
/* Returns false if interrupted. */
bool client_pause(struct client *client, int milliseconds);
/* Connects, and outwaits a broker that is away. */
bool client_reconnect(struct client *client, struct error *error);

/* The reply, which must be of kind `expected`; or NULL, also for a refusal. */
const Message *client_ask(struct client *client, struct arena *arena, const Message *request,
                          Message__BodyCase expected, struct error *error);

/* Straight after a reply, sends the request of the next client_ask, to work while that is answered.
 */
void client_ask_ahead(struct client *client, const Message *request);

/* One job, even if it has the id of its array. One that is still waiting stays as it is. */
bool client_requeue(struct client *client, struct arena *arena, uint64_t job_id,
                    struct error *error);

/* Whether it has the parts that may be absent on the wire. */
static inline bool job_info_is_whole(const JobInfo *job)
{
    return job && job->record && job->resources;
}

/* Every attempt that the caller may see, by job. */
bool client_each_attempt(struct client *client, UsageQuery query,
                         void (*visit)(void *context, const UsageRow *row, const UsagePage *page),
                         void *context, struct error *error);
