/* The routes. All of them only read, and each needs the token. */
#pragma once

#include "tools/view/feed.h"
#include "tools/web/history.h"

enum {
    WEB_TOKEN_LENGTH = 32
};

struct server {
    struct feed *feed;
    char token[WEB_TOKEN_LENGTH + 1];
    struct buffer page, policy;
    struct history history;
    struct MHD_Daemon *daemon;
};

/* Give it the feed and the token first. It takes the listening socket over. */
bool server_start(struct server *server, int fd, struct error *error);
void server_stop(struct server *server);
