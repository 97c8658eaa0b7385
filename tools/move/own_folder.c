#include "tools/move/own_folder.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/os/files.h"
#include "proto/auth/member.h"

enum {
    USUAL_PORT = 7717
};

static void count_entry(void *count, const char *name)
{
    (void)name;
    ++*(size_t *)count;
}

bool own_folder_check(const char *state, struct error *error)
{
    size_t entries = 0;

    folder_each(state, count_entry, &entries);
    /* A broker makes its lock before anything else. */
    return !entries ||
           (path_exists(path_format("%s/lock", state).text) && !member_exists(state) &&
            !path_exists(path_format("%s/slots", state).text)) ||
           FAIL(error, "%s is not empty; give --to a new folder", state);
}

/* Returns the port that could be bound, which for 0 is any free one, or else 0. */
static uint32_t try_port(uint16_t port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    socklen_t size = sizeof(address);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool is_free = fd >= 0 &&
                   setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                   bind(fd, (struct sockaddr *)&address, size) == 0 &&
                   getsockname(fd, (struct sockaddr *)&address, &size) == 0;

    close_once(&fd);
    return is_free ? ntohs(address.sin_port) : 0;
}

struct address_text own_folder_default_listen(const char *present_address, const char *advertise)
{
    struct address known = {0}, listen = {"0.0.0.0"};

    if (address_parse(advertise ? advertise : present_address, &known, &(struct error){""}) &&
        address_is_loopback(&known))
        listen = (struct address){"127.0.0.1"};
    listen.port = advertise ? known.port : try_port(USUAL_PORT);
    listen.port = listen.port ? listen.port : try_port(0);
    return address_format(&listen);
}
