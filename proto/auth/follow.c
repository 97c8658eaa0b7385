#include "proto/auth/follow.h"

#include <fcntl.h>
#include <sys/file.h>

#include "proto/auth/site_policy.h"

/* This keeps the file `membership` within its limit. */
enum {
    MOST_FORMER_GRIDS = 64
};

bool move_is_new_to(const Grid *grid, const MoveNotice *notice)
{
    struct arena arena = {0};
    const Move *move = move_notice_read(&arena, notice);
    bool is_new = notice && (!move || move->to->move_count > grid->move_count);

    arena_free(&arena);
    return is_new;
}

static bool signer_is_in_office(const struct member *member, const char *folder,
                                const struct identity *signer, struct error *error)
{
    struct kept_site_policy kept;
    bool holds = kept_site_policy_load(&kept, member, folder, error) &&
                 (!(kept_site_policy_revokes(&kept, signer->holder->key) ||
                    kept_site_policy_revokes(&kept, signer->issuer->key)) ||
                  FAIL(error, "the notice of the move is signed by %s, whose key was revoked",
                       signer->holder->name));

    kept_site_policy_free(&kept);
    return holds;
}

/* Only the very next move must start here. After a later one, the member has missed some. */
static bool comes_next(const Grid *own, const Move *move, struct error *error)
{
    if (move->to->move_count <= own->move_count)
        return FAIL(error, "the notice is of an earlier move; the site is in the grid at %s now",
                    own->address);
    return move->to->move_count > own->move_count + 1 ||
           blob_equal(move->from_broker_key, own->broker_key) ||
           FAIL(error, "the notice is of a move from another grid than the one at %s",
                own->address);
}

static void remember_grid(struct member *member)
{
    Membership *membership = member->membership;
    ARENA_NEW(&member->arena, FormerGrid, left, FORMER_GRID__INIT);
    FormerGrid **former = ARENA_ARRAY(&member->arena, FormerGrid *, membership->n_former + 1);
    size_t count = 0;

    /* The second is the one to forget, since a service file may still name the first. */
    for (size_t i = 0; i < membership->n_former; i++)
        if (i != 1 || membership->n_former < MOST_FORMER_GRIDS)
            former[count++] = membership->former[i];
    left->grid = codec_clone(&member->arena, membership->grid);
    left->site = member->identity.site->name;
    former[count++] = left;
    membership->former = former;
    membership->n_former = count;
}

bool member_take_move(struct member *member, const char *folder, const MoveNotice *notice,
                      struct error *error)
{
    Membership *membership = member->membership;
    struct arena arena = {0};
    struct identity signer;
    const Move *move =
        move_notice_verify(&arena, notice, member->identity.site->key, &signer, error);
    bool is_sound = move && comes_next(membership->grid, move, error) &&
                    signer_is_in_office(member, folder, &signer, error);

    if (is_sound) {
        move = codec_clone(&member->arena, move);
        remember_grid(member);
        *membership->grid = *move->to;
        membership->certificate->claims[0] = move->site_claim;
        member->identity.site =
            codec_unpack(&member->arena, &claim__descriptor, move->site_claim->body);
        if (membership->certificate->n_claims == 2)
            member->identity.issuer = member->identity.site;
    }
    arena_free(&arena);
    return is_sound;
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

bool member_has_left(const struct member *member, blob broker_key)
{
    const Membership *membership = member->membership;

    for (size_t i = 0; i < membership->n_former; i++)
        if (blob_equal(membership->former[i]->grid->broker_key, broker_key))
            return !blob_equal(membership->grid->broker_key, broker_key);
    return false;
}
