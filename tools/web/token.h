/* The page's token. It is kept in a file, so that bookmarks and Prometheus outlast a restart. */
#pragma once

#include "base/error.h"

enum {
    WEB_TOKEN_LENGTH = 32
};

struct web_token {
    char text[WEB_TOKEN_LENGTH + 1];
};

/* Makes one if there is none, or if a new one is wanted. */
bool web_token_get(struct web_token *token, bool wants_new, struct error *error);
/* By the file as it is now, so that a new token ends the old one in every server. */
bool web_token_is_valid(const char *given);
