#include "proto/auth/move_notice.h"

#include "base/os/address.h"
#include "base/text.h"
#include "proto/auth/token.h"

#define NOTICE_PREFIX "gpool1move-"
#define PURPOSE_NOTICE_TEXT "gpool move text"

MoveNotice *move_notice_sign(struct arena *arena, const struct member *signer, const Grid *to,
                             const Signed *site_claim)
{
    ARENA_NEW(arena, MoveNotice, notice, MOVE_NOTICE__INIT);
    const Membership *own = signer->membership;
    Move move = MOVE__INIT;
    Grid grid = GRID__INIT;

    grid.address = to->address;
    grid.broker_key = to->broker_key;
    grid.broker_transport_key = to->broker_transport_key;
    grid.move_count = own->grid->move_count + 1;
    move.from_broker_key = own->grid->broker_key;
    move.to = &grid;
    move.site_claim = site_claim ? (Signed *)site_claim : own->certificate->claims[0];
    notice->move = signed_make(arena, &signer->keys, PURPOSE_MOVE, &move);
    notice->signer = codec_clone(arena, own->certificate);
    return notice;
}

/* The address is printed and dialled, so it must be no more than an address. */
static bool is_address(const char *text)
{
    struct address address;

    for (const char *at = text; *at; at++)
        if (*at <= ' ' || *at > '~')
            return false;
    return address_parse(text, &address, &(struct error){""});
}

Move *move_notice_read(struct arena *arena, const MoveNotice *notice)
{
    Move *move =
        notice && notice->move ? codec_unpack(arena, &move__descriptor, notice->move->body) : NULL;
    const Claim *site = move && move->site_claim
                            ? codec_unpack(arena, &claim__descriptor, move->site_claim->body)
                            : NULL;

    if (!site || !text_is_name(site->name) || move->base.n_unknown_fields ||
        !grid_is_well_formed(move->to) || !is_address(move->to->address) || !move->to->move_count ||
        move->from_broker_key.len != KEY_BYTES ||
        blob_equal(move->from_broker_key, move->to->broker_key))
        return NULL;
    return move;
}

const char *move_site_name(struct arena *arena, const Move *move)
{
    const Claim *site = codec_unpack(arena, &claim__descriptor, move->site_claim->body);

    return site->name;
}

/* The signer's certificate verifies with the new first claim only if the site's key signed that. */
static bool site_claim_is_genuine(struct arena *arena, const MoveNotice *notice, const Move *move)
{
    Certificate *renamed = codec_clone(arena, notice->signer);
    struct identity identity;

    renamed->claims[0] = move->site_claim;
    return certificate_verify(arena, renamed, &identity, &(struct error){""});
}

Move *move_notice_verify(struct arena *arena, const MoveNotice *notice, blob site_key,
                         struct identity *signer, struct error *error)
{
    Move *move = move_notice_read(arena, notice);

    if (!move)
        error_set(error, "the notice of the move is malformed, or from a newer gpool");
    else if (!certificate_verify(arena, notice->signer, signer, error))
        error_set(error, "the notice of the move has a bad signer: %s", error->text);
    else if (!blob_equal(signer->site->key, site_key))
        error_set(error, "the notice is about another site; ask your site's operator for yours");
    else if (signer->holder->invitation || signer->holder->role != ROLE__ROLE_OPERATOR ||
             !signed_verify(notice->move, signer->holder->key.data, PURPOSE_MOVE))
        error_set(error, "the notice of the move is not signed by an operator of this site");
    else if (!site_claim_is_genuine(arena, notice, move))
        error_set(error, "the site's name in the notice of the move is not signed by its key");
    else
        return move;
    return NULL;
}

char *move_notice_format(struct arena *arena, const MoveNotice *notice)
{
    return pasted_text_format(arena, NOTICE_PREFIX, PURPOSE_NOTICE_TEXT, notice);
}

bool text_is_move_notice(const char *text)
{
    return pasted_text_after(text, NOTICE_PREFIX) != NULL;
}

MoveNotice *move_notice_parse(struct arena *arena, const char *text, struct error *error)
{
    const char *encoded = pasted_text_after(text, NOTICE_PREFIX);
    MoveNotice *notice =
        encoded ? pasted_text_parse(arena, encoded, PURPOSE_NOTICE_TEXT, &move_notice__descriptor)
                : NULL;

    if (!notice)
        error_set(error, "the notice of the move is damaged or cut short; copy all of it again");
    return notice;
}
