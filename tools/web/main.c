/*
 * `gpool web`, which serves a read-only page about the grid, and metrics for Prometheus. This file
 * has its options and its socket, and server.h its routes. The page's sources are in page/, and are
 * built into the program.
 *
 * This folder may use base, proto, store and the libraries in tools/.
 */
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os/address.h"
#include "base/os/daemon.h"
#include "base/parse/flags.h"
#include "tools/print/json_out.h"
#include "tools/web/server.h"
#include "tools/web/token.h"

enum {
    LISTEN,
    NEW_TOKEN,
    JSON,
    FLAG_COUNT
};

static const struct flag flags[FLAG_COUNT] = {
    [LISTEN] = {"listen", 0, "HOST:PORT", "where to listen (default: a free port on 127.0.0.1)"},
    [NEW_TOKEN] = {"new-token", 0, NULL, "replace the token, so that old links stop working"},
    [JSON] = {"json", 0, NULL, "print the URL, the token and the metrics' URL as JSON"},
};

static const struct usage usage = {
    "gpool web",
    "[--listen HOST:PORT] [--new-token]",
    "Serve a read-only page with the GPUs, the queue, and the usage and costs that you may see.\n"
    "It also serves /metrics for Prometheus. It prints the page's URL, and runs until it is\n"
    "stopped. The URL contains a token, and anybody who has it can see the page.",
    "gpool web --listen 127.0.0.1:8080",
    flags,
    FLAG_COUNT};

/* Returns the listening socket, or -1. If the address has port 0, the real port is filled in. */
static int listen_at(struct address *address, struct error *error)
{
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM};
    char port[NI_MAXSERV];

    snprintf(port, sizeof(port), "%u", address->port);

    int failure = getaddrinfo(address->host, port, &hints, &found);

    if (failure) {
        error_set(error, "cannot find %s: %s", address->host, gai_strerror(failure));
        return -1;
    }

    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, found->ai_addr, &found->ai_addrlen) != 0) {
        error_set(error, "cannot listen on %s: %s; give another --listen",
                  address_format(address).text, strerror(errno));
        close_once(&fd);
    } else if (!getnameinfo(found->ai_addr, found->ai_addrlen, NULL, 0, port, sizeof(port),
                            NI_NUMERICSERV)) {
        address->port = (uint32_t)strtoul(port, NULL, 10);
    }
    freeaddrinfo(found);
    return fd;
}

static void announce(const struct address *listening, const char *token, bool as_json)
{
    struct address address = address_public(listening);
    struct address_text place = address_format(&address);

    if (!address_is_loopback(listening))
        log_line("warning: this is plain HTTP, so the network can read the page and its token; "
                 "put it behind TLS, or listen on 127.0.0.1 and use ssh -L");
    if (as_json)
        json_print(json_pack("{s:s+++, s:s++, s:s}", "url", "http://", place.text,
                             "/?token=", token, "metrics_url", "http://", place.text, "/metrics",
                             "token", token));
    else
        printf("http://%s/?token=%s\n", place.text, token);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    const char *values[FLAG_COUNT] = {[LISTEN] = "127.0.0.1:0"};
    struct server server = {0};
    struct web_token token;
    struct address address;
    struct error error;

    flags_parse(&usage, argc, argv, values, 0, 0);
    if (!address_parse(values[LISTEN], &address, &error))
        usage_bad_value(&usage, LISTEN, &error);
    crypto_start();
    if (!(server.subscription = subscription_open(&error)))
        die("%s", error.text);

    int stop_fd = daemon_stop_signals(), fd = listen_at(&address, &error);
    bool serves = fd >= 0 && web_token_get(&token, values[NEW_TOKEN] != NULL, &error) &&
                  server_start(&server, fd, &error);

    if (serves) {
        announce(&address, token.text, values[JSON] != NULL);
        while (poll(&(struct pollfd){stop_fd, POLLIN}, 1, -1) < 0)
            continue;
        server_stop(&server);
    }
    subscription_close(server.subscription);
    if (!serves)
        die("%s", error.text);
    return EXIT_SUCCESS;
}
