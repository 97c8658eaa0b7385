/*
 * Abstract Unix sockets, whose names last for just as long as someone holds them. Those of
 * different types do not share their names.
 */
#pragma once

#include <sys/socket.h>

/* `type` is as for socket(). These give a descriptor that closes on exec, or -1 with errno set. */
int abstract_bind(const char *name, int type);
int abstract_connect(const char *name, int type);
/* The same for a socket that was made on another network. It is closed on failure, and may be -1.
 */
int abstract_bind_socket(int fd, const char *name);
int abstract_connect_socket(int fd, const char *name);
