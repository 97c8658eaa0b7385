/*
 * Abstract Unix sockets. Such a socket has no file, and its name lasts only as long as it is open.
 * Sockets of different types may have the same name.
 */
#pragma once

#include <sys/socket.h>

/* `type` is as for socket(). Both return a close-on-exec descriptor, or -1 with errno set. */
int abstract_bind(const char *name, int type);
int abstract_connect(const char *name, int type);
/*
 * These bind or connect an existing socket, such as one made in another network namespace. They
 * close it on failure. An `fd` of -1 is returned unchanged.
 */
int abstract_bind_socket(int fd, const char *name);
int abstract_connect_socket(int fd, const char *name);
