/*
 * The token that gives access to the page. It is kept in a file, so that bookmarks and Prometheus's
 * configuration still work after a restart.
 */
#pragma once

#include "base/error.h"

enum {
    WEB_TOKEN_LENGTH = 32
};

struct web_token {
    char text[WEB_TOKEN_LENGTH + 1];
};

/* Reads the token. Makes a new one if there is none yet, or if `wants_new` is set. */
bool web_token_get(struct web_token *token, bool wants_new, struct error *error);
/* Reads the file on each call, so that a new token replaces the old one in all running servers. */
bool web_token_is_valid(const char *given);
