/*
 * Notices of a site's move. The broker that the site has left answers its members with the notice.
 * The one that it has come to keeps the notice too, and knows who has yet to follow.
 */
#include "base/log.h"
#include "broker/api/handlers.h"
#include "broker/db/members.h"
#include "broker/service/revocation.h"
#include "proto/auth/move_notice.h"

enum {
    MOST_NAMES = 100
};

static void take_departure(const struct request *request, SiteRecord *site, const Move *move)
{
    struct broker *broker = request->broker;
    struct session *session = request->session;
    const Principal *sender = session->principal;

    log_line("site %s has moved to the grid at %s", sender->site, move->to->address);
    site->departure = request->message->announce_move;
    /* A session that is denied already is not ended, so the sender still gets its reply. */
    session->deny_reason = "the site has just moved; run the command again";
    revocation_revoke_site(broker, sender->site, site, member_name(sender));
}

static bool take_notice(const struct request *request, struct error *error)
{
    struct broker *broker = request->broker;
    const Principal *sender = request->session->principal;
    MoveNotice *notice = request->message->announce_move;
    SiteRecord *site = site_load(broker->store, request->arena, sender->site);
    const Move *last = move_notice_read(request->arena, site->arrival);
    struct identity signer;
    const Move *move = move_notice_verify(request->arena, notice, site->key, &signer, error);
    blob own_key = key_blob(broker->keys.public);

    if (!move)
        return false;
    /* A client that lost the reply sends the same notice again. */
    if (last && blob_equal(site->arrival->move->body, notice->move->body))
        return true;
    if (!blob_equal(signer.holder->key, sender->claim->key))
        return FAIL(error, "the notice of a move must come from the operator who signed it");
    if (last && move->to->move_count <= last->to->move_count)
        return FAIL(error, "site %s has moved again since that notice was signed", sender->site);
    if (blob_equal(move->from_broker_key, own_key)) {
        take_departure(request, site, move);
        return true;
    }
    if (!blob_equal(move->to->broker_key, own_key) ||
        strcmp(move_site_name(request->arena, move), sender->site) != 0)
        return FAIL(error, "the notice is not about site %s of this grid", sender->site);
    site->arrival = notice;
    site_save(broker->store, sender->site, site);
    return true;
}

void handle_announce_move(const struct request *request)
{
    struct error error;

    if (take_notice(request, &error))
        reply_done(request, 1, "");
    else
        refuse(request, "%s", error.text);
}

static void add_if_absent(const struct request *request, const Principal *each, uint32_t move_count,
                          AbsentMembers *absent)
{
    const Principal *asker = request->session->principal;
    const Claim *claim = each->claim;
    bool is_node = claim->role == ROLE__ROLE_WORKER;
    size_t *listed = is_node ? &absent->n_nodes : &absent->n_users;

    if (!each->id || each->status || each->move_count >= move_count || each->id == asker->id ||
        each->site_generation != asker->site_generation || strcmp(each->site, asker->site) != 0)
        return;
    ++*(is_node ? &absent->node_count : &absent->user_count);
    if (*listed < MOST_NAMES)
        (is_node ? absent->nodes : absent->users)[(*listed)++] =
            arena_strdup(request->arena, claim->name);
}

/* A token that was made before the move has the former broker's address. */
static bool is_earlier_token(const struct request *request, const Principal *each,
                             uint32_t move_count)
{
    return invitation_is_usable(each, request->broker->now_us) && each->move_count < move_count &&
           each->claim->role != ROLE__ROLE_SITE &&
           strcmp(each->site, request->session->principal->site) == 0;
}

void handle_absent_members(const struct request *request)
{
    struct store *store = request->broker->store;
    const SiteRecord *site = site_load(store, request->arena, request->session->principal->site);
    uint32_t move_count = site_move_count(request->arena, site);
    AbsentMembers absent = ABSENT_MEMBERS__INIT;

    absent.move_notice = site->arrival;
    absent.users = ARENA_ARRAY(request->arena, char *, MOST_NAMES);
    absent.nodes = ARENA_ARRAY(request->arena, char *, MOST_NAMES);
    for (struct scan at = scan_from(store, TABLE_PRINCIPALS, (struct key){0});
         move_count && scan_next(&at);) {
        struct arena arena = {0};
        const Principal *each = scan_load(&at, &arena, &principal__descriptor);

        add_if_absent(request, each, move_count, &absent);
        absent.token_count += is_earlier_token(request, each, move_count);
        session_charge_rows(request->session, 1);
        arena_free(&arena);
    }
    reply(request, MESSAGE_OF(ABSENT_MEMBERS, absent_members, &absent));
}
