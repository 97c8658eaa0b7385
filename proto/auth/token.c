#include "proto/auth/token.h"

#include <sodium.h>
#include <string.h>
#include <sys/socket.h>

#include "base/log.h"
#include "base/os/address.h"
#include "base/os/files.h"
#include "base/text.h"

#define TOKEN_PREFIX "gpool1-"
#define PURPOSE_TOKEN "gpool token"
#define BASE64 sodium_base64_VARIANT_URLSAFE_NO_PADDING
#define BLANKS " \t\r\n"
enum {
    CHECK_BYTES = 4,
    TOKEN_MOST_BYTES = 1024,
    PASTED_MOST_BYTES = 16 * 1024 /* the notice of a move holds a certificate */
};

char *pasted_text_format(struct arena *arena, const char *prefix, const char *purpose,
                         const void *message)
{
    struct buffer bytes = {0};

    codec_append(&bytes, message);
    buffer_add(&bytes, hash_of(purpose, blob_of(bytes.data, bytes.len)).bytes, CHECK_BYTES);

    size_t size = sodium_base64_encoded_len(bytes.len, BASE64);
    char *text = arena_alloc(arena, size);

    sodium_bin2base64(text, size, (uint8_t *)bytes.data, bytes.len, BASE64);
    buffer_free(&bytes);
    return arena_printf(arena, "%s%s", prefix, text);
}

const char *pasted_text_after(const char *text, const char *prefix)
{
    text += strspn(text, BLANKS);
    return text_starts_with(text, prefix) ? text + strlen(prefix) : NULL;
}

void *pasted_text_parse(struct arena *arena, const char *encoded, const char *purpose,
                        const ProtobufCMessageDescriptor *type)
{
    uint8_t bytes[PASTED_MOST_BYTES];
    size_t len = 0;

    if (sodium_base642bin(bytes, sizeof(bytes), encoded, strlen(encoded), BLANKS, &len, NULL,
                          BASE64) != 0 ||
        len <= CHECK_BYTES)
        return NULL;

    blob packed = blob_of(bytes, len - CHECK_BYTES);

    return memcmp(hash_of(purpose, packed).bytes, bytes + packed.len, CHECK_BYTES) == 0
               ? codec_unpack(arena, type, packed)
               : NULL;
}

char *token_format(struct arena *arena, const Grid *grid, const struct keys *invitation,
                   blob site_key)
{
    Token token = TOKEN__INIT;

    token.grid = (Grid *)grid;
    token.invitation_seed = key_blob(invitation->seed);
    token.site_key = site_key;
    return pasted_text_format(arena, TOKEN_PREFIX, PURPOSE_TOKEN, &token);
}

const char *token_argument(struct arena *arena, const char *argument, struct error *error)
{
    struct buffer input = {0};

    if (strcmp(argument, "-") != 0)
        return argument;
    if (!file_read_text("-", (size_t)2 * PASTED_MOST_BYTES, &input, error))
        return NULL;
    argument = arena_strdup(arena, buffer_text(&input));
    buffer_free(&input);
    return argument;
}

bool grid_is_well_formed(const Grid *grid)
{
    return grid && grid->broker_key.len == KEY_BYTES && grid->broker_transport_key.len == KEY_BYTES;
}

Token *token_parse(struct arena *arena, const char *text, struct error *error)
{
    const char *encoded = pasted_text_after(text, TOKEN_PREFIX);

    if (!encoded) {
        error_set(error, "that is not a token: one starts with '" TOKEN_PREFIX
                         "', and an operator makes it with 'gpool admin invite'");
        return NULL;
    }

    Token *token = pasted_text_parse(arena, encoded, PURPOSE_TOKEN, &token__descriptor);

    if (token && grid_is_well_formed(token->grid) && token->invitation_seed.len == KEY_BYTES &&
        (!token->site_key.len || token->site_key.len == KEY_BYTES))
        return token;
    error_set(error, "the token is damaged or cut short; copy all of it again");
    return NULL;
}

void token_warn_if_loopback(const char *address)
{
    struct address parsed;
    struct error error;

    if (address_parse(address, &parsed, &error) && address_is_loopback(&parsed))
        log_line("warning: the token's address, %s, is loopback and works only on the broker's "
                 "machine; for others, give 'gpool up' or gpool-broker --listen 0.0.0.0:PORT and "
                 "invite again",
                 address);
}

bool token_local_login_address(struct sockaddr_un *address, struct error *error)
{
    const char *path = getenv("GPOOL_JOIN_SOCKET");

    *address = (struct sockaddr_un){AF_UNIX};
    return snprintf(address->sun_path, sizeof(address->sun_path), "%s",
                    path && *path ? path : "/run/gpool/join") < (int)sizeof(address->sun_path) ||
           FAIL(error, "GPOOL_JOIN_SOCKET is longer than the limit of %zu bytes",
                sizeof(address->sun_path) - 1);
}

int token_local_login_dial(const struct sockaddr_un *address)
{
    struct timeval patience = {.tv_sec = 10};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd >= 0 && (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) != 0 ||
                    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) != 0 ||
                    connect(fd, (const struct sockaddr *)address, sizeof(*address)) != 0))
        close_once(&fd);
    return fd;
}

const char *token_from_local_login(struct arena *arena, struct error *error)
{
    char answer[2 * TOKEN_MOST_BYTES] = "";
    struct sockaddr_un address;
    int fd = token_local_login_address(&address, error) ? token_local_login_dial(&address) : -1;

    if (fd < 0)
        return NULL;
    recv(fd, answer, sizeof(answer) - 1, MSG_WAITALL);
    close(fd);
    if (text_starts_with(answer, TOKEN_PREFIX))
        return arena_strdup(arena, answer);
    error_set(error, "the broker on this machine %s%s", *answer ? "refuses: " : "does not answer",
              answer);
    return NULL;
}
