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

static bool check_notice(const struct request *request, const SiteRecord *site, struct error *error)
{
    struct identity signer;
    const Move *move = move_notice_verify(request->arena, request->message->announce_move,
                                          site->key, &signer, error);

    if (!move)
        return false;
    if (blob_equal(move->to->broker_key, key_blob(request->broker->keys.public)))
        return FAIL(error, "the notice is of a move to this grid, and not away from it");
    return move->to->move_count > site_move_count(request->arena, site) ||
           FAIL(error, "site %s has moved again since that notice was signed",
                request->session->principal->site);
}

/*
 * The notice need not be the sender's own, nor of a move that began here, since a broker that was
 * restored from a backup can have missed several. The reply counts 1 if the notice is news.
 */
void handle_announce_move(const struct request *request)
{
    struct broker *broker = request->broker;
    struct session *session = request->session;
    const Principal *sender = session->principal;
    SiteRecord *site = site_load(broker->store, request->arena, sender->site);
    struct error error;

    if (!check_notice(request, site, &error)) {
        refuse(request, "%s", error.text);
    } else if (site->revoked) {
        /* A site can be revoked because its keys were stolen, so its members are sent nowhere. */
        reply_done(request, 0,
                   site->departure ? ""
                                   : "the site was revoked from its former grid, whose broker "
                                     "therefore tells nobody where it went; give your users and "
                                     "workers the text from 'gpool admin notice'");
    } else {
        site->departure = request->message->announce_move;
        log_line("site %s has moved to the grid at %s", sender->site,
                 move_notice_read(request->arena, site->departure)->to->address);
        /* A session that is denied already is not ended, so the sender still gets its reply. */
        session->deny_reason = "the site has just moved; run the command again";
        revocation_revoke_site(broker, sender->site, site, member_name(sender));
        reply_done(request, 1, "");
    }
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
