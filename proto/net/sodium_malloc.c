/*
 * libzmq takes a dozen scratch buffers for each CURVE handshake from libsodium's guarded heap, at
 * eight system calls each. The keys that they are made from lie on the ordinary heap, so the guards
 * protect nothing. A program that is linked with this file gets plain ones, wiped when freed.
 */
#include <malloc.h>
#include <sodium.h>
#include <string.h>

void *sodium_allocarray(size_t count, size_t size)
{
    return calloc(count, size);
}

void *sodium_malloc(const size_t size)
{
    return sodium_allocarray(1, size);
}

void sodium_free(void *ptr)
{
    if (ptr)
        explicit_bzero(ptr, malloc_usable_size(ptr));
    free(ptr);
}
