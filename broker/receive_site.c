#include "broker/receive_site.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/os/files.h"
#include "broker/api/move/arrival.h"
#include "broker/api/move/staging.h"
#include "broker/recover.h"
#include "broker/service/site_rules.h"
#include "proto/net/site_pipe.h"

/* The store has the rules too, but an operator needs a file to edit. */
static bool write_rules(struct broker *broker, const char *state, const char *site,
                        struct error *error)
{
    struct path path = path_format("%s/" OWN_RULES_FILE, state);
    blob text = blob_of_text(site_rules_export(broker, &broker->arena, site));

    return path_exists(path.text) || file_write(path.text, text.data, text.len, error);
}

static void finish_staged_work(struct broker *broker)
{
    for (bool has_more = true; has_more;) {
        broker->now_us = clock_wall_us();
        has_more = arrivals_step(broker) != NEVER_US;
        arena_free(&broker->arena);
        store_commit(broker->store);
    }
}

static bool answer(struct broker *broker, const char *state, const char *site, const char *busy,
                   const ArrivalRequest *request, struct error *error)
{
    Refusal refusal = REFUSAL__INIT;
    const Message *reply = MESSAGE_OF(REFUSAL, refusal, &refusal);

    refusal.text = (char *)busy;
    if (!busy)
        finish_staged_work(broker);
    if (!busy || request->step == ARRIVAL_STEP__ARRIVAL_STATUS)
        reply = arrival_answer(broker, (struct arrival_sender){site}, request);
    store_commit(broker->store);
    if (reply->body_case == MESSAGE__BODY_ARRIVAL &&
        reply->arrival->stage == ARRIVAL_STAGE__STAGE_DONE && !busy &&
        !write_rules(broker, state, site, error))
        return false;
    /* A broker that runs in this folder must not be kept from its store. */
    store_commit(broker->store);
    return site_pipe_write(STDOUT_FILENO, reply) || FAIL(error, "its caller has gone");
}

bool receive_site(struct broker *broker, const char *state, const char *site, const char *busy,
                  struct error *error)
{
    bool is_sound = true;

    if (!busy)
        broker_recover(broker);
    store_commit(broker->store);
    for (bool has_more = true; has_more && is_sound;) {
        struct arena arena = {0};
        const Message *request = site_pipe_read(STDIN_FILENO, &arena);

        has_more = request && request->body_case == MESSAGE__BODY_ARRIVE;
        is_sound = !has_more || answer(broker, state, site, busy, request->arrive, error);
        arena_free(&arena);
    }
    if (!busy) {
        finish_staged_work(broker);
        broker_free(broker);
    }
    return is_sound;
}
