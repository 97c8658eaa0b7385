#include "tools/move/move.h"

#include <sodium.h>
#include <string.h>

#include "base/log.h"
#include "proto/auth/follow.h"
#include "tools/move/preflight.h"
#include "tools/print/progress.h"

enum {
    POLL_MS = 10
};

static const char *own_site(const struct move *move)
{
    return move->client->member.identity.site->name;
}

/* Asks the old broker, and notes the closure that it answers with. */
static const Departure *ask_old(struct move *move, DepartureStep step, const Closure *closure)
{
    DepartureRequest request = DEPARTURE_REQUEST__INIT;

    request.step = step;
    request.closure = (Closure *)closure;

    const Message *reply =
        client_ask(move->client, move->arena, MESSAGE_OF(DEPART, depart, &request),
                   MESSAGE__BODY_DEPARTURE, &move->error);

    if (!reply)
        return NULL;
    if (reply->departure->closure ? !reply->departure->closure->to
                                  : step == DEPARTURE_STEP__DEPARTURE_CLOSE ||
                                        step == DEPARTURE_STEP__DEPARTURE_HAND_OVER) {
        error_set(&move->error, "the broker's reply is not understood; upgrade gpool");
        return NULL;
    }
    move->closure = reply->departure->closure;
    move->had_local_login = reply->departure->had_local_login;
    return reply->departure;
}

static ArrivalRequest request_for(const struct move *move, ArrivalStep step)
{
    ArrivalRequest request = ARRIVAL_REQUEST__INIT;

    request.step = step;
    request.move_id = move->closure ? move->closure->move_id : (blob){0};
    return request;
}

/* Asks the new broker, and notes how far the move has come there. */
static bool ask_new(struct move *move, ArrivalRequest request)
{
    const Arrival *arrival =
        destination_ask(move->destination, move->arena, &request, &move->error);

    move->arrival = arrival ? arrival : move->arrival;
    return arrival != NULL;
}

/* Returns the new broker's stage for the move for which the site is closed. */
static ArrivalStage stage_of(const struct move *move)
{
    return move->arrival && move->closure &&
                   blob_equal(move->arrival->move_id, move->closure->move_id)
               ? move->arrival->stage
               : ARRIVAL_STAGE__STAGE_NONE;
}

static bool is_committed(const struct move *move)
{
    return stage_of(move) >= ARRIVAL_STAGE__STAGE_INSTALLING;
}

static bool is_at_destination(const struct move *move)
{
    return move->arrival && blob_equal(move->client->member.membership->grid->broker_key,
                                       move->arrival->grid->broker_key);
}

static bool goes_to_destination(struct move *move)
{
    const Closure *closure = move->closure;

    return (move->arrival && blob_equal(closure->to->broker_key, move->arrival->grid->broker_key) &&
            strcmp(closure->name, move->arrival->name) == 0) ||
           FAIL(&move->error,
                "%s has begun to move site %s to %s, at %s; run that '%s' again to finish it, or "
                "with --cancel to undo it",
                closure->closed_by, own_site(move),
                closure->is_to_own_broker
                    ? "a broker of its own"
                    : arena_printf(move->arena, "another grid, as site %s", closure->name),
                closure->to->address,
                closure->is_to_own_broker ? "gpool admin leave" : "gpool join");
}

/* Takes the notice with which the old broker turns the operator away, if it has sent one. */
static bool follow_if_moved(struct move *move)
{
    struct client *client = move->client;

    return client->connection.move_notice &&
           member_follow(&client->member, member_user_folder().text, client->connection.move_notice,
                         &move->error);
}

static bool ask_old_status(struct move *move)
{
    move->client->stays = true;
    if (move->client->member.identity.holder->role != ROLE__ROLE_OPERATOR)
        return FAIL(&move->error, "moving a site is for operators only");
    while (!ask_old(move, DEPARTURE_STEP__DEPARTURE_STATUS, NULL)) {
        const Grid *grid = move->client->member.membership->grid;
        uint32_t move_count = grid->move_count;

        if (!follow_if_moved(move) || grid->move_count == move_count)
            return false;
        if (is_at_destination(move))
            break;
    }
    return true;
}

static bool undo(struct move *move, bool by_force)
{
    bool needs_word = move->closure->is_handed_over && !by_force;
    bool has_word =
        move->arrival && ask_new(move, request_for(move, ARRIVAL_STEP__ARRIVAL_ABANDON));

    if (is_committed(move))
        return FAIL(&move->error,
                    "the new broker has taken site %s already; run the command without --cancel to "
                    "finish the move",
                    own_site(move));
    if (needs_word && !has_word)
        return FAIL(&move->error,
                    "only the broker at %s knows whether it has taken site %s: %s; "
                    "if it is gone for good, add --force",
                    move->closure->to->address, own_site(move), move->error.text);
    return ask_old(move, DEPARTURE_STEP__DEPARTURE_REOPEN, move->closure) != NULL;
}

bool move_cancel(struct move *move, bool by_force)
{
    struct error unasked = {"give the same token or folder as before"};

    if (move->destination && destination_exists(move->destination) &&
        !ask_new(move, request_for(move, ARRIVAL_STEP__ARRIVAL_STATUS)))
        unasked = move->error;
    if (!is_at_destination(move) && !ask_old_status(move))
        return false;
    if (is_at_destination(move))
        return FAIL(&move->error, "site %s has moved already", own_site(move));
    if (!move->closure)
        return true;
    if (move->arrival && !goes_to_destination(move))
        return false;
    move->error = unasked;
    return undo(move, by_force);
}

/* Returns the header for the new broker, which is empty on failure. */
static blob signed_header(struct move *move, const Departure *departure)
{
    Signed *claim = departure ? preflight_site_claim(move->client, move->arena, move->arrival->name,
                                                     &move->error)
                              : NULL;

    return claim ? preflight_sign_header(move->client, move->arena, departure->header, claim,
                                         move->arrival->grid->broker_key, &move->error)
                 : (blob){0};
}

static bool outputs_are_safe(struct move *move)
{
    return move->discards_outputs || preflight_check_outputs(move->client, &move->error);
}

/* Both brokers first say whether they would refuse, so that a refusal changes nothing. */
static bool close_site(struct move *move)
{
    Closure wanted = CLOSURE__INIT;
    ArrivalRequest check = request_for(move, ARRIVAL_STEP__ARRIVAL_CHECK);
    uint8_t move_id[NONCE_BYTES];

    wanted.is_to_own_broker = move->destination->own.state != NULL;

    const Departure *departure = ask_old(move, DEPARTURE_STEP__DEPARTURE_CHECK, &wanted);

    if (!departure || !outputs_are_safe(move) ||
        (!move->arrival && !ask_new(move, request_for(move, ARRIVAL_STEP__ARRIVAL_STATUS))))
        return false;
    check.header = signed_header(move, departure);
    if (!check.header.len || !ask_new(move, check) || !move->confirm(&move->error))
        return false;
    randombytes_buf(move_id, sizeof(move_id));
    wanted.move_id = blob_of(move_id, sizeof(move_id));
    wanted.to = move->arrival->grid;
    wanted.name = move->arrival->name;
    return ask_old(move, DEPARTURE_STEP__DEPARTURE_CLOSE, &wanted) != NULL;
}

static bool begin(struct move *move)
{
    ArrivalRequest request = request_for(move, ARRIVAL_STEP__ARRIVAL_BEGIN);
    ArrivalRequest abandon = request_for(move, ARRIVAL_STEP__ARRIVAL_ABANDON);
    ArrivalStage other = move->arrival->stage;

    abandon.move_id = move->arrival->move_id;
    /* An earlier move may have been cancelled while the new broker could not be reached. */
    if ((other == ARRIVAL_STAGE__STAGE_RECEIVING || other == ARRIVAL_STAGE__STAGE_RECEIVED) &&
        !ask_new(move, abandon))
        return false;
    request.header =
        signed_header(move, ask_old(move, DEPARTURE_STEP__DEPARTURE_CLOSE, move->closure));
    return request.header.len && ask_new(move, request);
}

static bool send_pages(struct move *move)
{
    struct progress progress = progress_start("moving", 0);
    bool is_sent = true;

    while (is_sent && stage_of(move) == ARRIVAL_STAGE__STAGE_RECEIVING) {
        struct arena arena = {0};
        ArrivalRequest request = request_for(move, ARRIVAL_STEP__ARRIVAL_PAGE);
        ExportQuery query = EXPORT_QUERY__INIT;

        query.move_id = request.move_id;
        query.cursor = move->arrival->next_cursor;

        const Message *reply =
            client_ask(move->client, &arena, MESSAGE_OF(READ_EXPORT, read_export, &query),
                       MESSAGE__BODY_EXPORT_PAGE, &move->error);

        request.page_number = move->arrival->pages;
        request.page = reply ? reply->export_page : NULL;
        is_sent = reply && ask_new(move, request);
        arena_free(&arena);
        if (move->arrival->counts)
            progress_show(&progress, move->arrival->counts->bytes);
    }
    progress_clear(&progress);
    return is_sent;
}

/* The new broker's copy of the claim is checked, so it cannot choose another name. */
static MoveNotice *sign_notice(struct move *move)
{
    const Arrival *arrival = move->arrival;
    const struct member *member = &move->client->member;
    MoveNotice *notice = move_notice_sign(move->arena, member, arrival->grid, arrival->site_claim);
    struct identity signer;
    const Move *signed_move =
        move_notice_verify(move->arena, notice, member->identity.site->key, &signer, &move->error);

    return signed_move &&
                   (strcmp(move_site_name(move->arena, signed_move), move->closure->name) == 0 ||
                    FAIL(&move->error, "the new broker has the site under another name"))
               ? notice
               : NULL;
}

static bool transfer(struct move *move)
{
    if ((!stage_of(move) && !begin(move)) || !send_pages(move))
        return false;

    ArrivalRequest commit = request_for(move, ARRIVAL_STEP__ARRIVAL_COMMIT);

    return (commit.notice = sign_notice(move)) &&
           ask_old(move, DEPARTURE_STEP__DEPARTURE_HAND_OVER, move->closure) &&
           ask_new(move, commit);
}

static bool send_members_on(struct move *move)
{
    struct client *client = move->client;

    while (stage_of(move) == ARRIVAL_STAGE__STAGE_INSTALLING) {
        client_pause(client, POLL_MS);
        if (!ask_new(move, request_for(move, ARRIVAL_STEP__ARRIVAL_STATUS)))
            return false;
    }
    if (stage_of(move) != ARRIVAL_STAGE__STAGE_DONE)
        return FAIL(&move->error, "the new broker no longer has the site");

    MoveNotice *notice = sign_notice(move);
    const Message *reply =
        notice ? client_ask(client, move->arena, MESSAGE_OF(ANNOUNCE_MOVE, announce_move, notice),
                            MESSAGE__BODY_DONE, &move->error)
               : NULL;

    move->warning = reply && *reply->done->warning ? reply->done->warning : NULL;
    /* If the reply is lost, the old broker answers the next connection with the notice. */
    return notice && (reply || client->connection.move_notice) &&
           member_follow(&client->member, member_user_folder().text, notice, &move->error);
}

/* After a refusal, running the command again would not help, so the site is not left closed. */
static bool fail_while_closed(struct move *move, bool is_refused)
{
    struct error cause = move->error;

    if (is_refused && move->closure && undo(move, false))
        return FAIL(&move->error, "%s (site %s stays where it is)", cause.text, own_site(move));
    return FAIL(&move->error, "%s (site %s is closed until you run this command again%s)",
                cause.text, own_site(move),
                is_committed(move) ? "" : ", or undo the move with --cancel");
}

/* The members cannot hear of the move from an old broker that is gone, so they need the notice. */
static bool fail_without_old_broker(struct move *move)
{
    const Arrival *arrival = move->arrival;
    const struct member *member = &move->client->member;
    struct identity signer;
    const Move *made =
        arrival && arrival->stage == ARRIVAL_STAGE__STAGE_DONE
            ? move_notice_verify(move->arena, arrival->notice, member->identity.site->key, &signer,
                                 &(struct error){""})
            : NULL;

    if (made && move_is_new_to(member->membership->grid, arrival->notice)) {
        log_line("the new broker has the site, but your old one has yet to tell the members. If it "
                 "is gone for good, each of them, and you, can give this text to 'gpool join' or "
                 "'gpool-worker --join':");
        fprintf(stderr, "%s\n", move_notice_format(move->arena, arrival->notice));
    }
    return false;
}

static bool has_arrived(struct move *move)
{
    const Arrival *arrival = move->arrival;

    return (arrival->stage == ARRIVAL_STAGE__STAGE_DONE &&
            strcmp(arrival->name, own_site(move)) == 0 &&
            !arrival->token_key.len == (move->destination->own.state != NULL)) ||
           FAIL(&move->error, "site %s is in that broker's grid already", own_site(move));
}

bool move_was_lost(const struct member *member, const Arrival *arrival)
{
    const Membership *own = member->membership;

    if (!arrival || !own->n_former ||
        !blob_equal(own->grid->broker_key, arrival->grid->broker_key) ||
        strcmp(arrival->name, member->identity.site->name) != 0)
        return false;

    struct arena arena = {0};
    const Move *last = move_notice_read(&arena, arrival->notice);
    bool was_lost = arrival->stage != ARRIVAL_STAGE__STAGE_DONE ||
                    (last && last->to->move_count < own->grid->move_count);

    arena_free(&arena);
    return was_lost;
}

/*
 * Puts the operator back in the former grid, in memory only. The connection keeps the present count
 * of moves, so that the former broker's notice does not turn it away.
 */
static void step_back(struct move *move)
{
    Membership *own = move->client->member.membership;
    uint32_t move_count = own->grid->move_count;

    *own->grid = move->former_grid = *own->former[--own->n_former]->grid;
    own->grid->move_count = move_count - 1;
    move->former_grid.move_count = move_count;
    move->client->connection.grid = &move->former_grid;
}

bool move_run(struct move *move)
{
    if (destination_exists(move->destination) &&
        !ask_new(move, request_for(move, ARRIVAL_STEP__ARRIVAL_STATUS)))
        return false;
    if (move_was_lost(&move->client->member, move->arrival))
        step_back(move);
    if (!is_at_destination(move) && !ask_old_status(move))
        return fail_without_old_broker(move);
    if (is_at_destination(move))
        return has_arrived(move);
    if (move->closure && (!goes_to_destination(move) ||
                          (stage_of(move) == ARRIVAL_STAGE__STAGE_ABANDONED && !undo(move, false))))
        return false;
    if (!move->closure && !close_site(move))
        return false;
    /* A job can have ended between the first check and the closing. */
    if (!move->closure->is_handed_over && !outputs_are_safe(move))
        return fail_while_closed(move, move->client->connection.state == CONNECTION_UP);
    if (!is_committed(move) && !transfer(move))
        return fail_while_closed(move, move->destination->has_refused);
    return send_members_on(move) || fail_while_closed(move, false);
}
