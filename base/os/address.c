#include "base/os/address.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

#include "base/parse/units.h"

bool address_parse(const char *text, struct address *out, struct error *error)
{
    const char *colon = strrchr(text, ':'), *host = text;
    size_t len = colon ? (size_t)(colon - text) : 0;
    bool bracketed = len >= 2 && text[0] == '[' && text[len - 1] == ']';

    if (bracketed) {
        host++;
        len -= 2;
    }
    if (!colon || len >= sizeof(out->host) || strcspn(host, bracketed ? " /[]" : " /[]:") < len ||
        !parse_count(colon + 1, 0, UINT16_MAX, &out->port, error))
        return FAIL(error, "'%s' is not an address; write HOST:PORT, like 192.0.2.7:7717", text);
    snprintf(out->host, sizeof(out->host), "%.*s", (int)len, host);
    if (!len || strcmp(out->host, "*") == 0)
        snprintf(out->host, sizeof(out->host), "0.0.0.0");
    return true;
}

struct address_text address_format(const struct address *address)
{
    struct address_text out;

    snprintf(out.text, sizeof(out.text), strchr(address->host, ':') ? "[%s]:%u" : "%s:%u",
             address->host, address->port);
    return out;
}

bool address_is_wildcard(const struct address *address)
{
    return strcmp(address->host, "0.0.0.0") == 0 || strcmp(address->host, "::") == 0;
}

bool address_is_loopback(const struct address *address)
{
    return strncmp(address->host, "127.", 4) == 0 || strcmp(address->host, "::1") == 0 ||
           strcmp(address->host, "localhost") == 0;
}

bool address_resolve(const struct address *address, unsigned turn, struct address *numeric,
                     struct error *error)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *answers;
    int failed = getaddrinfo(address->host, NULL, &hints, &answers);

    if (failed)
        return FAIL(error, "cannot look up %s: %s", address->host, gai_strerror(failed));

    unsigned count = 1;
    const struct addrinfo *chosen = answers;

    for (const struct addrinfo *answer = answers->ai_next; answer; answer = answer->ai_next)
        count++;
    for (turn %= count; turn > 0 && chosen->ai_next; turn--)
        chosen = chosen->ai_next;
    numeric->port = address->port;
    failed = getnameinfo(chosen->ai_addr, chosen->ai_addrlen, numeric->host, sizeof(numeric->host),
                         NULL, 0, NI_NUMERICHOST);
    freeaddrinfo(answers);
    return !failed || FAIL(error, "cannot look up %s: %s", address->host, gai_strerror(failed));
}

struct address address_public(const struct address *listening)
{
    struct address found = address_local(listening);
    struct ifaddrs *interfaces;

    if (!address_is_wildcard(listening) || getifaddrs(&interfaces) != 0)
        return found;
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        bool usable = (each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP && each->ifa_addr &&
                      each->ifa_addr->sa_family == AF_INET;

        if (usable && getnameinfo(each->ifa_addr, sizeof(struct sockaddr_in), found.host,
                                  sizeof(found.host), NULL, 0, NI_NUMERICHOST) == 0)
            break;
    }
    freeifaddrs(interfaces);
    return found;
}

struct address address_local(const struct address *listening)
{
    struct address local = *listening;

    if (address_is_wildcard(listening))
        snprintf(local.host, sizeof(local.host), "127.0.0.1");
    return local;
}
