#include "base/os/fd_passing.h"

#include <string.h>
#include <sys/socket.h>

#include "base/os/files.h"

bool fd_passing_send(int fd, const void *data, size_t size, int passed)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, size}, .msg_iovlen = 1};

    if (passed >= 0) {
        message.msg_control = control;
        message.msg_controllen = sizeof(control);
        *(struct cmsghdr *)control = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA((struct cmsghdr *)control), &passed, sizeof(passed));
    }
    return sendmsg(fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT) >= 0;
}

ssize_t fd_passing_receive_some(int fd, void *data, size_t size, int flags, int *passed)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    /* With room for one descriptor only, the kernel closes any others. */
    struct msghdr message = {.msg_iov = &(struct iovec){data, size},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t got = recvmsg(fd, &message, flags | MSG_CMSG_CLOEXEC);

    *passed = -1;
    if (got >= 0 && CMSG_FIRSTHDR(&message))
        memcpy(passed, CMSG_DATA((struct cmsghdr *)control), sizeof(*passed));
    if (!(message.msg_flags & MSG_CTRUNC))
        return got;
    close_once(passed);
    return -1;
}

bool fd_passing_receive(int fd, void *data, size_t size, int flags, int *passed)
{
    if (fd_passing_receive_some(fd, data, size, flags, passed) == (ssize_t)size)
        return true;
    close_once(passed);
    return false;
}
