/* Network addresses in the form HOST:PORT, with an IPv6 host in brackets. */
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
/*
 * Looks up the host, and takes its address number `turn` modulo their count. A caller that raises
 * `turn` at each retry therefore tries all of them.
 */
bool address_resolve(const struct address *address, unsigned turn, struct address *numeric,
                     struct error *error);
/* Replaces a wildcard host with an address at which other machines can reach this one. */
struct address address_public(const struct address *listening);
/* Replaces a wildcard host with the loopback address. */
struct address address_local(const struct address *listening);
