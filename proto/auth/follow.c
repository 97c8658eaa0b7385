#include "proto/auth/follow.h"

#include <fcntl.h>
#include <sys/file.h>

#include "proto/auth/sealing_key.h"
#include "proto/auth/site_policy.h"

bool move_is_new_to(const Grid *grid, const MoveNotice *notice)
{
    struct arena arena = {0};
    const Move *move = move_notice_read(&arena, notice);
    bool is_new = notice && (!move || move->to->move_count > grid->move_count);

    arena_free(&arena);
    return is_new;
}

/* A revoked operator could invite a new one, and only the sealing key's statement shows that. */
static bool signer_is_in_office(const struct member *member, struct arena *arena,
                                const char *folder, const MoveNotice *notice,
                                const struct identity *signer, struct error *error)
{
    struct kept_site_policy kept;
    bool holds = kept_site_policy_load(&kept, member, folder, error);

    if (holds &&
        (kept_site_policy_revokes(&kept, signer->holder->key) ||
         kept_site_policy_revokes(&kept, signer->issuer->key) ||
         !sealing_key_admits(arena, sealing_key_read(arena, member->sealing_key), notice->signer)))
        holds = FAIL(error,
                     "the notice of the move is signed by %s, whose key was revoked, or comes from "
                     "one that was",
                     signer->holder->name);
    kept_site_policy_free(&kept);
    return holds;
}

/*
 * Only the very next move must start here. After a later one, the member has missed some. A token
 * that the broker made has no count, so its holder also learns of the move that led here.
 */
static bool comes_next(const Grid *own, const Move *move, struct error *error)
{
    if (move->to->move_count <= own->move_count)
        return FAIL(error, "the notice is of an earlier move; the site is in the grid at %s now",
                    own->address);
    return move->to->move_count > own->move_count + 1 ||
           blob_equal(move->from_broker_key, own->broker_key) ||
           blob_equal(move->to->broker_key, own->broker_key) ||
           FAIL(error, "the notice is of a move from another grid than the one at %s",
                own->address);
}

static void change_grid(struct member *member, const Move *move, char *former_name)
{
    Membership *membership = member->membership;
    ARENA_NEW(&member->arena, FormerGrid, left, FORMER_GRID__INIT);
    FormerGrid **former = ARENA_ARRAY(&member->arena, FormerGrid *, membership->n_former + 1);

    for (size_t i = 0; i < membership->n_former; i++)
        former[i] = membership->former[i];
    left->grid = codec_clone(&member->arena, membership->grid);
    left->site = arena_strdup(&member->arena, former_name);
    former[membership->n_former++] = left;
    membership->former = former;
    *membership->grid = *(Grid *)codec_clone(&member->arena, move->to);
    /* If the site has come back, the member's own way to the broker is known to work. */
    if (blob_equal(left->grid->broker_key, move->to->broker_key))
        membership->grid->address = left->grid->address;
}

bool member_take_move(struct member *member, const char *folder, const MoveNotice *notice,
                      struct error *error)
{
    Certificate *certificate = member->membership->certificate;
    struct arena arena = {0};
    struct identity signer;
    const Move *move =
        move_notice_verify(&arena, notice, member->identity.site->key, &signer, error);
    bool is_sound = move && comes_next(member->membership->grid, move, error) &&
                    signer_is_in_office(member, &arena, folder, notice, &signer, error);

    if (is_sound) {
        change_grid(member, move, member->identity.site->name);
        certificate->claims[0] = codec_clone(&member->arena, move->site_claim);
        is_sound = certificate_read(&member->arena, certificate, &member->identity, error);
    }
    arena_free(&arena);
    return is_sound;
}

bool joiner_take_move(struct member *joiner, blob site_key, const MoveNotice *notice,
                      struct error *error)
{
    struct identity signer;
    const Move *move = move_notice_verify(&joiner->arena, notice, site_key, &signer, error);

    if (!move || !comes_next(joiner->membership->grid, move, error))
        return false;
    change_grid(joiner, move, signer.site->name);
    return true;
}

bool member_save_move(struct member *member, const char *folder, struct error *error)
{
    int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct member saved;

    /* Where a folder cannot be locked, the write is still atomic. */
    flock(lock, LOCK_EX);

    bool is_saved = member_load(&saved, folder, error) &&
                    (saved.membership->grid->move_count >= member->membership->grid->move_count ||
                     !blob_equal(saved.identity.holder->key, member->identity.holder->key) ||
                     !blob_equal(saved.identity.site->key, member->identity.site->key) ||
                     member_write_file(member, folder, error));

    member_free(&saved);
    close_once(&lock);
    return is_saved;
}

bool member_follow(struct member *member, const char *folder, const MoveNotice *notice,
                   struct error *error)
{
    struct arena arena = {0};
    struct identity signer;
    const Move *move =
        move_notice_verify(&arena, notice, member->identity.site->key, &signer, error);
    bool follows = move && (move->to->move_count <= member->membership->grid->move_count ||
                            (member_take_move(member, folder, notice, error) &&
                             member_save_move(member, folder, error)));

    arena_free(&arena);
    return follows;
}

bool member_knows_grid(const struct member *member, blob broker_key)
{
    return blob_equal(member->membership->grid->broker_key, broker_key) ||
           member_has_left(member, broker_key);
}

bool member_has_left(const struct member *member, blob broker_key)
{
    const Membership *membership = member->membership;

    for (size_t i = 0; i < membership->n_former; i++)
        if (blob_equal(membership->former[i]->grid->broker_key, broker_key))
            return !blob_equal(membership->grid->broker_key, broker_key);
    return false;
}
