#include "tools/web/token.h"

#include <sodium.h>
#include <string.h>

#include "proto/auth/member.h"

static struct path token_path(void)
{
    return path_format("%s/web-token", member_user_folder().text);
}

static bool read_token(struct web_token *token, struct error *error)
{
    struct path path = token_path();
    struct buffer text = {0};
    bool is_read = file_read_text(path.text, (size_t)4 * WEB_TOKEN_LENGTH, &text, error);
    const char *blanks = " \t\n", *start = buffer_text(&text) + strspn(buffer_text(&text), blanks);
    size_t len = strspn(start, "0123456789abcdef");
    bool is_whole = len == WEB_TOKEN_LENGTH && !start[len + strspn(start + len, blanks)];

    snprintf(token->text, sizeof(token->text), "%s", start);
    buffer_free(&text);
    return is_read &&
           (is_whole || FAIL(error, "%s is damaged; --new-token replaces it", path.text));
}

bool web_token_get(struct web_token *token, bool wants_new, struct error *error)
{
    uint8_t secret[WEB_TOKEN_LENGTH / 2];

    if (!wants_new && path_exists(token_path().text))
        return read_token(token, error);
    randombytes_buf(secret, sizeof(secret));
    sodium_bin2hex(token->text, sizeof(token->text), secret, sizeof(secret));
    return file_write(token_path().text, token->text, WEB_TOKEN_LENGTH, error);
}

bool web_token_is_valid(const char *given)
{
    struct web_token token;
    struct error error;

    return strlen(given) == WEB_TOKEN_LENGTH && read_token(&token, &error) &&
           sodium_memcmp(given, token.text, WEB_TOKEN_LENGTH) == 0;
}
