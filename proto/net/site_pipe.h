/*
 * How 'gpool admin leave' talks to the gpool-broker that it runs to fill a site's own state folder.
 * Each Message follows its length in four big-endian bytes. One account runs both, so nothing is
 * signed.
 */
#pragma once

#include "proto/model/codec.h"
#include "proto/wire.pb-c.h"

/* The file in that folder to which the site's rules are written. */
#define OWN_RULES_FILE "rules.ini"

/* `fd` is a socket. Returns false if the other end has gone. */
bool site_pipe_write(int fd, const Message *message);
/* Returns NULL at the end of the input, and for a malformed message. */
Message *site_pipe_read(int fd, struct arena *arena);
