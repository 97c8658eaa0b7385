/* Packing and unpacking of protobuf messages, with bounded memory. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/buffer.h"

/* A pointer and a length. A blob does not own its bytes. */
typedef ProtobufCBinaryData blob;

blob blob_of(const void *data, size_t len);
blob blob_of_text(const char *text);
blob blob_copy(struct arena *arena, blob bytes);
bool blob_equal(blob a, blob b);
bool blob_starts_with(blob bytes, const char *prefix);
bool blob_has_nul(blob bytes);
/* Returns a copy of the bytes with a NUL after them. */
char *blob_text(struct arena *arena, blob bytes);

blob codec_pack(struct arena *arena, const void *message);
void codec_append(struct buffer *buffer, const void *message);
/* Returns NULL if the bytes are malformed, or would take far more memory than their packed size. */
void *codec_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, blob bytes);
/*
 * Finds the last string, bytes or message field with this number, without unpacking the rest.
 * Returns false if there is none.
 */
bool codec_find_field(blob packed, uint32_t number, blob *value);
void *codec_clone(struct arena *arena, const void *message);

void put_big_endian(uint8_t *out, uint64_t value, size_t size);
uint64_t get_big_endian(const uint8_t *in, size_t size);
