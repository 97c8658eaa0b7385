#include "proto/model/codec.h"

#include <string.h>

/*
 * Limits on the memory for unpacking one message. The worst legitimate case is a list of one-letter
 * arguments, which takes about 40 times its packed size.
 */
enum {
    MOST_EXPANSION = 64,
    SPARE_BYTES = 64 * 1024,
    MOST_BYTES = 1024 * 1024 * 1024
};

struct budget {
    struct arena *arena;
    size_t left;
};

blob blob_of(const void *data, size_t len)
{
    return (blob){.len = len, .data = (uint8_t *)data};
}

blob blob_of_text(const char *text)
{
    return blob_of(text, strlen(text));
}

blob blob_copy(struct arena *arena, blob bytes)
{
    return blob_of(blob_text(arena, bytes), bytes.len);
}

bool blob_equal(blob a, blob b)
{
    return a.len == b.len && (!a.len || memcmp(a.data, b.data, a.len) == 0);
}

bool blob_starts_with(blob bytes, const char *prefix)
{
    size_t len = strlen(prefix);

    return bytes.len >= len && blob_equal(blob_of(bytes.data, len), blob_of(prefix, len));
}

bool blob_has_nul(blob bytes)
{
    return bytes.len && memchr(bytes.data, 0, bytes.len);
}

char *blob_text(struct arena *arena, blob bytes)
{
    return arena_copy(arena, bytes.data, bytes.len);
}

blob codec_pack(struct arena *arena, const void *message)
{
    uint8_t *data = arena_alloc(arena, protobuf_c_message_get_packed_size(message));

    return blob_of(data, protobuf_c_message_pack(message, data));
}

void codec_append(struct buffer *buffer, const void *message)
{
    protobuf_c_message_pack(message,
                            buffer_extend(buffer, protobuf_c_message_get_packed_size(message)));
}

static void *budget_alloc(void *context, size_t size)
{
    struct budget *budget = context;

    if (size > budget->left)
        return NULL;
    budget->left -= size;
    return arena_alloc(budget->arena, size);
}

static void budget_free(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

void *codec_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, blob bytes)
{
    struct budget budget = {arena, MIN(bytes.len * MOST_EXPANSION + SPARE_BYTES, MOST_BYTES)};
    ProtobufCAllocator allocator = {budget_alloc, budget_free, &budget};

    return protobuf_c_message_unpack(type, &allocator, bytes.len, bytes.data);
}

static uint64_t take_varint(blob packed, size_t *at)
{
    uint64_t value = 0;

    for (unsigned shift = 0; *at < packed.len && shift < 64; shift += 7) {
        uint8_t byte = packed.data[(*at)++];

        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return value;
}

bool codec_find_field(blob packed, uint32_t number, blob *value)
{
    bool is_found = false;

    for (size_t at = 0; at < packed.len;) {
        uint64_t tag = take_varint(packed, &at), type = tag & 7;
        uint64_t size = type == PROTOBUF_C_WIRE_TYPE_32BIT   ? 4
                        : type == PROTOBUF_C_WIRE_TYPE_64BIT ? 8
                                                             : take_varint(packed, &at);

        size = type == PROTOBUF_C_WIRE_TYPE_VARINT ? 0 : MIN(size, packed.len - at);
        if (type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED && tag >> 3 == number) {
            *value = blob_of(packed.data + at, size);
            is_found = true;
        }
        at += size;
    }
    return is_found;
}

void *codec_clone(struct arena *arena, const void *message)
{
    struct arena packed = {0};
    void *clone = codec_unpack(arena, ((const ProtobufCMessage *)message)->descriptor,
                               codec_pack(&packed, message));

    arena_free(&packed);
    return clone;
}

void put_big_endian(uint8_t *out, uint64_t value, size_t size)
{
    for (size_t i = size; i-- > 0; value >>= 8)
        out[i] = (uint8_t)value;
}

uint64_t get_big_endian(const uint8_t *in, size_t size)
{
    uint64_t value = 0;

    for (size_t i = 0; i < size; i++)
        value = value << 8 | in[i];
    return value;
}
