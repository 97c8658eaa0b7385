/*
 * Parses tokens. The input is tried as a token's text, and as a packed Token with a correct
 * checksum.
 */
#include <sodium.h>
#include <string.h>

#include "proto/auth/token.h"
#include "tests/fuzz/samples.h"

#define BASE64 sodium_base64_VARIANT_URLSAFE_NO_PADDING
enum {
    CHECK_BYTES = 4
};

static char *wrap(struct arena *arena, blob packed)
{
    size_t len = packed.len + CHECK_BYTES, size = sodium_base64_encoded_len(len, BASE64);
    uint8_t *bytes = arena_alloc(arena, len);
    char *text = arena_alloc(arena, size);

    memcpy(bytes, packed.data, packed.len);
    memcpy(bytes + packed.len, hash_of("gpool token", packed).bytes, CHECK_BYTES);
    return arena_printf(arena, "gpool1-%s", sodium_bin2base64(text, size, bytes, len, BASE64));
}

void fuzz_seeds(struct arena *arena)
{
    const struct keys *invitation = sample_keys(SAMPLE_INVITATION);
    blob site_keys[] = {{0}, key_blob(sample_keys(SAMPLE_SITE)->public)};

    for (size_t i = 0; i < ARRAY_LEN(site_keys); i++) {
        const char *text = token_format(arena, sample_grid(arena), invitation, site_keys[i]);
        struct error error;
        const Token *token = token_parse(arena, text, &error);

        REQUIRE(token && strcmp(wrap(arena, codec_pack(arena, token)), text) == 0);
        seed_text(arena_printf(arena, " %.40s\r\n%s\n", text, text + 40));
        seed_bytes(codec_pack(arena, token));
    }
    seed_text(arena_printf(arena, "gpool1-%01364d", 0));
}

static void try_text(struct arena *arena, const char *text)
{
    struct error error = {0};
    const Token *token = token_parse(arena, text, &error);
    struct keys invitation;

    if (!accepted(token, &error))
        return;
    REQUIRE(token->invitation_seed.len == KEY_BYTES);
    memcpy(invitation.seed, token->invitation_seed.data, KEY_BYTES);

    const Token *again =
        token_parse(arena, token_format(arena, token->grid, &invitation, token->site_key), &error);

    REQUIRE(again && blob_equal(codec_pack(arena, again->grid), codec_pack(arena, token->grid)));
    REQUIRE(blob_equal(again->invitation_seed, token->invitation_seed));
    REQUIRE(blob_equal(again->site_key, token->site_key));
    token_warn_if_loopback(token->grid->address);
}

void fuzz_one(struct arena *arena, blob input)
{
    try_text(arena, blob_text(arena, input));
    try_text(arena, wrap(arena, input));
}
