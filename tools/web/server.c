#include "tools/web/server.h"

#include <microhttpd.h>
#include <string.h>

#include "base/parse/units.h"
#include "tools/view/view_json.h"
#include "tools/web/assets.h"
#include "tools/web/metrics.h"
#include "tools/web/token.h"

enum {
    MOST_CONNECTIONS = 512,
    IDLE_S = 20,
    MOST_JOBS = 200,
    DEFAULT_DAYS = 30
};

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define JSON_TEXT "application/json"

struct reply {
    unsigned status;
    const char *type;
    struct buffer body;
};

static void refuse(struct reply *reply, unsigned status, const char *cause)
{
    reply->status = status;
    reply->type = PLAIN_TEXT;
    buffer_truncate(&reply->body, 0);
    buffer_printf(&reply->body, "%s\n", cause);
}

static const char *argument(struct MHD_Connection *connection, const char *name)
{
    const char *value = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, name);

    return value ? value : "";
}

static void get_page(struct server *server, struct MHD_Connection *connection, struct reply *reply)
{
    (void)connection;
    buffer_add(&reply->body, server->page.data, server->page.len);
}

static void get_grid(struct server *server, struct MHD_Connection *connection, struct reply *reply)
{
    struct error stale_reason;
    struct view *view = subscription_view(server->subscription, &stale_reason);
    json_t *grid = view_json_build(view, argument(connection, "find"), MOST_JOBS);

    json_set(grid, "trouble", json_text_or_null(stale_reason.text));
    json_add_to(&reply->body, grid);
    view_release(view);
}

static void get_usage(struct server *server, struct MHD_Connection *connection, struct reply *reply)
{
    const char *text = argument(connection, "days");
    uint32_t days = DEFAULT_DAYS;
    struct error error;

    if (*text && !parse_count(text, 1, HISTORY_MOST_DAYS, &days, &error)) {
        error_set(&error, "days: %s", error.text);
        refuse(reply, MHD_HTTP_BAD_REQUEST, error.text);
    } else if (!history_write(&server->history, days, &reply->body, &error)) {
        refuse(reply, MHD_HTTP_SERVICE_UNAVAILABLE, error.text);
    }
}

static void get_metrics(struct server *server, struct MHD_Connection *connection,
                        struct reply *reply)
{
    struct error stale_reason;
    struct view *view = subscription_view(server->subscription, &stale_reason);

    (void)connection;
    metrics_write(&reply->body, *stale_reason.text ? NULL : view);
    view_release(view);
}

/* The token is not kept in a cookie, which a browser would also send to the host's other ports. */
static bool has_token(struct MHD_Connection *connection)
{
    const char *scheme = "Bearer ", *header = MHD_lookup_connection_value(
                                        connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_AUTHORIZATION);
    const char *given = header && strncasecmp(header, scheme, strlen(scheme)) == 0
                            ? header + strlen(scheme)
                            : argument(connection, "token");

    return web_token_is_valid(given);
}

static void route(struct server *server, struct MHD_Connection *connection, const char *path,
                  struct reply *reply)
{
    static const struct {
        const char *path, *type;
        void (*get)(struct server *server, struct MHD_Connection *connection, struct reply *reply);
    } routes[] = {
        {"/", "text/html; charset=utf-8", get_page},
        {"/api/grid", JSON_TEXT, get_grid},
        {"/api/usage", JSON_TEXT, get_usage},
        {"/metrics", "text/plain; version=0.0.4; charset=utf-8", get_metrics},
    };

    for (size_t i = 0; i < ARRAY_LEN(routes); i++)
        if (strcmp(path, routes[i].path) == 0) {
            *reply = (struct reply){MHD_HTTP_OK, routes[i].type};
            routes[i].get(server, connection, reply);
            return;
        }
    refuse(reply, MHD_HTTP_NOT_FOUND,
           "not found; the routes are /, /api/grid, /api/usage and /metrics");
}

static enum MHD_Result send_reply(const struct server *server, struct MHD_Connection *connection,
                                  struct reply *reply)
{
    const char *const headers[][2] = {
        {"Content-Type", reply->type},
        {"Content-Security-Policy", server->policy.data},
        {"Cache-Control", "no-store"},
        {"Referrer-Policy", "no-referrer"},
        {"X-Content-Type-Options", "nosniff"},
        {"Allow", "GET, HEAD"},
        {"WWW-Authenticate", reply->status == MHD_HTTP_UNAUTHORIZED ? "Bearer" : NULL},
    };
    struct MHD_Response *response =
        MHD_create_response_from_buffer(reply->body.len, reply->body.data, MHD_RESPMEM_MUST_FREE);

    if (!response) {
        buffer_free(&reply->body);
        return MHD_NO;
    }
    for (size_t i = 0; i < ARRAY_LEN(headers); i++)
        if (headers[i][1])
            MHD_add_response_header(response, headers[i][0], headers[i][1]);

    enum MHD_Result result = MHD_queue_response(connection, reply->status, response);

    MHD_destroy_response(response);
    return result;
}

/*
 * libmicrohttpd calls this at least twice for each request. A reply to the first call closes the
 * connection, so only refusals are sent then.
 */
static enum MHD_Result handle_request(void *context, struct MHD_Connection *connection,
                                      const char *path, const char *method, const char *version,
                                      const char *upload, size_t *upload_size, void **request)
{
    struct server *server = context;
    struct reply reply = {0};

    (void)version;
    (void)upload;
    if (!has_token(connection)) {
        refuse(&reply, MHD_HTTP_UNAUTHORIZED,
               "this needs the token; open the whole URL that 'gpool web' printed");
    } else if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 &&
               strcmp(method, MHD_HTTP_METHOD_HEAD) != 0) {
        refuse(&reply, MHD_HTTP_METHOD_NOT_ALLOWED, "this page is read-only");
    } else if (!*request || *upload_size) {
        *request = server;
        *upload_size = 0;
        return MHD_YES;
    } else {
        route(server, connection, path, &reply);
    }
    return send_reply(server, connection, &reply);
}

bool server_start(struct server *server, int fd, struct error *error)
{
    assets_assemble(&server->page, &server->policy);
    history_start(&server->history);
    json_object_seed(0);
    server->daemon =
        MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD, 0, NULL,
                         NULL, handle_request, server, MHD_OPTION_LISTEN_SOCKET, fd,
                         MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
                         MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_S, MHD_OPTION_END);
    return server->daemon || FAIL(error, "libmicrohttpd cannot start its thread");
}

void server_stop(struct server *server)
{
    MHD_stop_daemon(server->daemon);
    history_free(&server->history);
    buffer_free(&server->page);
    buffer_free(&server->policy);
}
