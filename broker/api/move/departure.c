#include "broker/api/move/departure.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/os/address.h"
#include "base/parse/units.h"
#include "broker/db/members.h"
#include "broker/db/submissions.h"
#include "broker/filestore/filestore.h"
#include "broker/service/files.h"
#include "broker/service/ledger.h"
#include "broker/service/loans.h"
#include "proto/auth/token.h"

enum {
    JOBS_PER_PAGE = 500
};

Closure *departure_closure(struct broker *broker, const char *site)
{
    return store_load(broker->store, TABLE_CLOSURES, key_of_text(site), &broker->arena,
                      &closure__descriptor);
}

static bool is_well_formed(const Closure *wanted, struct error *error)
{
    struct address address;

    return (wanted && wanted->move_id.len == NONCE_BYTES && text_is_name(wanted->name) &&
            grid_is_well_formed(wanted->to) &&
            address_parse(wanted->to->address, &address, error)) ||
           FAIL(error, "the request to move the site is malformed");
}

static bool is_alone(struct broker *broker, const Principal *caller, struct error *error)
{
    if (!member_is_of_first_site(caller))
        return FAIL(error,
                    "site %s shares this grid with other sites; take it out first with 'gpool "
                    "admin leave --to DIR', or set GPOOL_HOME to another folder to found a new "
                    "site",
                    caller->site);
    for (struct scan at = scan_from(broker->store, TABLE_SITES, (struct key){0}); scan_next(&at);) {
        const char *name = (const char *)at.key.bytes;
        const SiteRecord *site = scan_load(&at, &broker->arena, &site_record__descriptor);

        if (site->is_invited &&
            (!site->revoked || store_has(broker->store, TABLE_STAGED_SITES, at.key)))
            return FAIL(error,
                        "your grid still has site %s, which would be left without its first site; "
                        "its operator takes it out with 'gpool admin leave --to DIR'",
                        name);
    }
    return true;
}

static bool has_no_jobs(struct broker *broker, const char *site, struct error *error)
{
    uint64_t count = 0;
    const char *example = "";

    for (struct scan at = member_scan_names(broker->store, site, ROLE__ROLE_USER);
         scan_next(&at);) {
        struct arena arena = {0};
        const struct user *user = core_user(
            broker->core, member_by_transport_key(broker->store, &arena, at.value.data)->id);

        count += user->unfinished;
        example = user->unfinished ? user->name : example;
        arena_free(&arena);
    }
    return !count || FAIL(error,
                          "site %s has %" PRIu64
                          " unfinished job%s; wait or cancel, starting with 'gpool queue -u %s'",
                          site, count, plural(count), name_split(example).name);
}

static bool nodes_are_idle(struct broker *broker, const char *site, struct error *error)
{
    for (const struct node *node = NULL; (node = core_node_after(broker->core, node));)
        if (node->allocations && strcmp(node->site->name, site) == 0)
            return FAIL(
                error,
                "node %s runs job %" PRIu64 " of %s, a borrower; drain your nodes with "
                "'gpool admin drain' and wait, or cancel the job",
                name_split(node->name).name, node->allocations->run->job->id,
                site_spells(node->site, node->allocations->run->job->submission->user->name).text);
    return true;
}

bool departure_check(struct broker *broker, const Principal *caller, const Closure *wanted,
                     struct error *error)
{
    if (wanted && wanted->is_to_own_broker && member_is_of_first_site(caller))
        return FAIL(error,
                    "site %s is this grid's first site, so the broker is its own and it cannot "
                    "leave; the other sites can, and a backup moves a broker to another machine",
                    caller->site);
    return ((wanted && wanted->is_to_own_broker) || is_alone(broker, caller, error)) &&
           has_no_jobs(broker, caller->site, error) && nodes_are_idle(broker, caller->site, error);
}

bool departure_close(struct broker *broker, const struct session *session, const Closure *wanted,
                     struct error *error)
{
    const Principal *caller = session->principal;
    const Closure *known = departure_closure(broker, caller->site);
    Closure closure = CLOSURE__INIT;

    if (!is_well_formed(wanted, error))
        return false;
    if (known)
        return blob_equal(known->move_id, wanted->move_id) ||
               FAIL(error, "%s has just begun to move site %s; run the command again",
                    name_split(known->closed_by).name, caller->site);
    if (!departure_check(broker, caller, wanted, error))
        return false;
    closure.move_id = wanted->move_id;
    closure.to = wanted->to;
    closure.name = wanted->name;
    closure.is_to_own_broker = wanted->is_to_own_broker;
    closure.closed_by = member_name(caller);
    store_save(broker->store, TABLE_CLOSURES, key_of_text(caller->site), &closure);
    /* A site that is out of the grid can no longer make its store grow. */
    if (!session->deny_reason)
        ledger_note_action(broker, session, "closed site %s, to move it to the broker at %s",
                           caller->site, wanted->to->address);
    loans_apply(broker);
    return true;
}

bool departure_hand_over(struct broker *broker, const struct session *session, const Closure *seen,
                         struct error *error)
{
    const char *site = session->principal->site;
    Closure *closure = departure_closure(broker, site);

    if (!closure || !seen || !blob_equal(closure->move_id, seen->move_id))
        return FAIL(error, "the move of site %s has been cancelled meanwhile", site);
    closure->is_handed_over = true;
    store_save(broker->store, TABLE_CLOSURES, key_of_text(site), closure);
    return true;
}

bool departure_reopen(struct broker *broker, const struct session *session, const Closure *seen,
                      struct error *error)
{
    const char *site = session->principal->site;
    const Closure *closure = departure_closure(broker, site);

    if (!closure)
        return true;
    if (!seen || !blob_equal(closure->move_id, seen->move_id) ||
        closure->is_handed_over != seen->is_handed_over)
        return FAIL(error, "another command is moving site %s; run this one again", site);
    store_delete(broker->store, TABLE_CLOSURES, key_of_text(site));
    if (!session->deny_reason)
        ledger_note_action(broker, session, "cancelled the move of site %s", site);
    loans_apply(broker);
    return true;
}

/* A request that is not listed here is taken to change something. */
static bool leaves_site_as_it_is(Message__BodyCase kind)
{
    switch (kind) {
    case MESSAGE__BODY_DEPART:
    case MESSAGE__BODY_READ_EXPORT:
    case MESSAGE__BODY_UNFETCHED_JOBS:
    case MESSAGE__BODY_ANNOUNCE_MOVE:
    case MESSAGE__BODY_ABSENT_MEMBERS:
    case MESSAGE__BODY_READ_KEYS:
    case MESSAGE__BODY_READ_BACKUP:
    case MESSAGE__BODY_READ_ENDINGS:
    case MESSAGE__BODY_READ_LEDGER:
    case MESSAGE__BODY_READ_LOG:
    case MESSAGE__BODY_READ_QUEUE_SNAPSHOT:
    case MESSAGE__BODY_READ_RULES:
    case MESSAGE__BODY_READ_USAGE:
    case MESSAGE__BODY_LIST_GPUS:
    case MESSAGE__BODY_LIST_JOBS:
    case MESSAGE__BODY_LIST_NODES:
    case MESSAGE__BODY_LIST_RESERVATIONS:
    case MESSAGE__BODY_LIST_SITES:
    case MESSAGE__BODY_LIST_USERS:
    case MESSAGE__BODY_OPEN_FILES:
    case MESSAGE__BODY_ASK_QUOTE:
    case MESSAGE__BODY_SEEN:
    case MESSAGE__BODY_SHOW:
    case MESSAGE__BODY_SUMMARIZE:
    case MESSAGE__BODY_WAIT:
    case MESSAGE__BODY_WATCH:
    case MESSAGE__BODY_WHY:
        return true;
    default:
        return false;
    }
}

bool departure_allows(struct broker *broker, const Principal *sender, Message__BodyCase kind,
                      struct error *error)
{
    const Claim *claim = sender->claim;
    const char *site = sender->site;

    /* Workers stay connected, so that they hear at once where the site has gone. */
    if (leaves_site_as_it_is(kind) || claim->role == ROLE__ROLE_NONE ||
        (claim->role == ROLE__ROLE_WORKER && !claim->invitation))
        return true;
    /* No site may join a grid whose first site is moving away. A site can always get a new key. */
    if (claim->role == ROLE__ROLE_SITE) {
        site = ledger_first_site(broker);
        if (strcmp(site, sender->site) == 0)
            return true;
    }

    const Closure *closure = departure_closure(broker, site);

    return !closure ||
           FAIL(error,
                "site %s is closed, since %s is moving it to the broker at %s; try again in a "
                "moment, or ask them to finish or cancel the move",
                site, name_split(closure->closed_by).name, closure->to->address);
}

bool departure_admits(struct broker *broker, const struct session *session, Message__BodyCase kind)
{
    const Principal *sender =
        member_by_transport_key(broker->store, &broker->arena, session->route.transport_key);
    const SiteRecord *site = site_load(broker->store, &broker->arena, sender->site);

    if (sender->status || !site->revoked || sender->site_generation != site->generation)
        return false;
    /* The ledger under this name now has entries of the site that is moving in. */
    if (store_has(broker->store, TABLE_STAGED_SITES, key_of_text(sender->site)))
        return false;
    return kind == MESSAGE__BODY_HELLO || kind == MESSAGE__BODY_HEARTBEAT ||
           kind == MESSAGE__BODY_GOODBYE || kind == MESSAGE__BODY_DEPART ||
           kind == MESSAGE__BODY_READ_EXPORT || kind == MESSAGE__BODY_UNFETCHED_JOBS ||
           kind == MESSAGE__BODY_LIST_SITES || kind == MESSAGE__BODY_ANNOUNCE_MOVE;
}

/* Returns the attempt from which 'gpool fetch' would take the job's outputs, or NULL. */
static const JobRecord *attempt_with_outputs(struct broker *broker, struct arena *arena,
                                             struct scan *job)
{
    const JobRecord *last = scan_load(job, arena, &job_record__descriptor), *chosen = last;

    for (struct scan at = scan_prefix(broker->store, TABLE_ATTEMPTS, job->key);
         !last->has_outputs && scan_next(&at);) {
        const JobRecord *earlier = scan_load(&at, arena, &job_record__descriptor);

        chosen = earlier->has_outputs ? earlier : chosen;
    }
    return chosen->has_outputs && files_time_left_us(broker, chosen) >= 0 ? chosen : NULL;
}

/* A borrower's outputs stay with this broker, so they are at risk only until it has them. */
static bool would_lose_outputs(struct broker *broker, struct arena *arena, const char *site,
                               struct scan *job)
{
    uint64_t id = key_last_id(&job->key);
    const JobRecord *attempt = attempt_with_outputs(broker, arena, job);
    struct stored_submission submission;

    if (!attempt || !submission_of_job(broker->store, arena, id, &submission))
        return false;

    const struct node *node = core_node(broker->core, attempt->node_id);
    uint32_t user_id = submission.record->user_id;
    bool is_own = strcmp(member_by_id(broker->store, arena, user_id)->site, site) == 0;

    if (!is_own && (!node || strcmp(node->site->name, site) != 0))
        return false;

    enum outputs_state state =
        filestore_outputs_state(broker->filestore, bucket_id_of_attempt(user_id, id, attempt));

    return state == OUTPUTS_ABSENT || (is_own && state == OUTPUTS_WAITING);
}

UnfetchedJobs *departure_unfetched_jobs(struct broker *broker, const char *site, uint64_t from_id)
{
    ARENA_NEW(&broker->arena, UnfetchedJobs, page, UNFETCHED_JOBS__INIT);
    struct scan job = scan_from(broker->store, TABLE_JOBS, key_of_id(from_id));

    page->ids = ARENA_ARRAY(&broker->arena, uint64_t, JOBS_PER_PAGE);
    for (int count = 0; broker->filestore && scan_next(&job); count++) {
        struct arena arena = {0};

        if (count == JOBS_PER_PAGE) {
            page->next_id = key_last_id(&job.key);
            break;
        }
        if (would_lose_outputs(broker, &arena, site, &job))
            page->ids[page->n_ids++] = key_last_id(&job.key);
        arena_free(&arena);
    }
    return page;
}
