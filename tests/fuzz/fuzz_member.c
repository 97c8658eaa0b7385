/* Reads a member's files `key` and `membership`. The input is tried as each of them. */
#include <string.h>

#include "base/text.h"
#include "proto/auth/member.h"
#include "tests/fuzz/samples.h"

#define KEY_FILE                                                                                   \
    "gpool-secret-key-1 000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f\n"

void fuzz_seeds(struct arena *arena)
{
    Membership membership = MEMBERSHIP__INIT;

    membership.format = 1;
    membership.grid = sample_grid(arena);
    membership.certificate = sample_certificate(arena);
    for (; membership.certificate->n_claims > 1; membership.certificate->n_claims--)
        seed_bytes(codec_pack(arena, &membership));
    seed_text(KEY_FILE);
}

void fuzz_one(struct arena *arena, blob input)
{
    struct error error = {0};
    struct member member;
    struct keys keys;

    if (accepted(keys_load(&keys, fuzz_file("key", input), &error), &error))
        REQUIRE(input.len >= strlen(KEY_FILE) - 1);
    fuzz_file("key", blob_of_text(KEY_FILE));
    fuzz_file("membership", input);
    if (accepted(member_load(&member, fuzz_folder(), &error), &error)) {
        REQUIRE(member.membership->grid->broker_key.len == KEY_BYTES);
        REQUIRE(member.identity.holder->key.len == KEY_BYTES);
        REQUIRE(text_is_name(member.identity.site->name));
        REQUIRE(codec_unpack(arena, &membership__descriptor, codec_pack(arena, member.membership)));
    }
    member_free(&member);
}
