/* Building the keys of records, and reading ids back out of them. */
#include <assert.h>
#include <string.h>

#include "store/store.h"

enum {
    ID_BYTES = 8
};

static void key_add(struct key *key, const void *data, size_t len)
{
    assert(len <= sizeof(key->bytes) - key->len);
    if (len)
        memcpy(key->bytes + key->len, data, len);
    key->len += len;
}

void key_add_id(struct key *key, uint64_t id)
{
    uint8_t bytes[ID_BYTES];

    put_big_endian(bytes, id, ID_BYTES);
    key_add(key, bytes, ID_BYTES);
}

void key_add_text(struct key *key, const char *text)
{
    key_add(key, text, strlen(text) + 1);
}

struct key key_of_id(uint64_t id)
{
    struct key key = {0};

    key_add_id(&key, id);
    return key;
}

struct key key_of_ids(uint64_t first, uint64_t second)
{
    struct key key = key_of_id(first);

    key_add_id(&key, second);
    return key;
}

struct key key_of_text(const char *text)
{
    struct key key = {0};

    key_add_text(&key, text);
    return key;
}

struct key key_of_bytes(blob bytes)
{
    struct key key = {0};

    key_add(&key, bytes.data, bytes.len);
    return key;
}

uint64_t key_last_id(const struct key *key)
{
    assert(key->len >= ID_BYTES);
    return get_big_endian(key->bytes + key->len - ID_BYTES, ID_BYTES);
}

uint64_t key_first_id(const struct key *key)
{
    assert(key->len >= ID_BYTES);
    return get_big_endian(key->bytes, ID_BYTES);
}
