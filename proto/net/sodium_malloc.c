/*
 * Replaces libsodium's guarded allocator with plain memory that is wiped when it is freed.
 *
 * For each CURVE handshake, libzmq takes a dozen scratch buffers from that allocator, at eight
 * system calls each. The keys from which their content is derived are on the ordinary heap anyway,
 * so the guard pages protect nothing.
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
