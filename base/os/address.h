/* HOST:PORT, with an IPv6 host in brackets. */
#pragma once

#include "base/error.h"

struct address {
    char host[256];
    uint32_t port;
};

struct address_text {
    char text[280];
};

/* "*" and an empty host stand for 0.0.0.0. */
bool address_parse(const char *text, struct address *out, struct error *error);
struct address_text address_format(const struct address *address);
bool address_is_wildcard(const struct address *address);
bool address_is_loopback(const struct address *address);
/* Takes answer number `turn`, modulo their count, so that retries go through all of them. */
bool address_resolve(const struct address *address, unsigned turn, struct address *numeric,
                     struct error *error);
/* For a wildcard, an address of this machine that others could dial; else the address itself. */
struct address address_public(const struct address *listening);
/* For a wildcard, loopback; else the address itself. */
struct address address_local(const struct address *listening);
