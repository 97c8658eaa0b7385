#include "proto/tasks/datagram.h"

#include <sodium.h>
#include <string.h>

enum {
    NUMBER_BYTES = 8,
    AT_CONSUMED = 1,
    AT_ECHO = AT_CONSUMED + NUMBER_BYTES,
    AT_SEQUENCE = AT_ECHO + NUMBER_BYTES,
    AT_MAP_SIZE = AT_SEQUENCE + NUMBER_BYTES,
    /* The nonce is the last 12 bytes of the unencrypted header. */
    AT_NONCE = DATAGRAM_CLEAR_BYTES - crypto_aead_chacha20poly1305_IETF_NPUBBYTES
};

size_t datagram_seal(const struct datagram *datagram, const uint8_t *reliable_udp_id,
                     const uint8_t *key, uint8_t *out)
{
    uint8_t *body = out + DATAGRAM_CLEAR_BYTES;
    size_t size = DATAGRAM_HEAD_BYTES + datagram->map.len + datagram->payload.len;

    memcpy(out, reliable_udp_id, RELIABLE_UDP_ID_BYTES);
    put_big_endian(out + RELIABLE_UDP_ID_BYTES, datagram->number, NUMBER_BYTES);
    body[0] = datagram->flags;
    put_big_endian(body + AT_CONSUMED, datagram->consumed, NUMBER_BYTES);
    put_big_endian(body + AT_ECHO, datagram->echo, NUMBER_BYTES);
    put_big_endian(body + AT_SEQUENCE, datagram->sequence, NUMBER_BYTES);
    body[AT_MAP_SIZE] = (uint8_t)datagram->map.len;
    if (datagram->map.len)
        memcpy(body + DATAGRAM_HEAD_BYTES, datagram->map.data, datagram->map.len);
    if (datagram->payload.len)
        memcpy(body + DATAGRAM_HEAD_BYTES + datagram->map.len, datagram->payload.data,
               datagram->payload.len);
    crypto_aead_chacha20poly1305_ietf_encrypt(body, NULL, body, size, out, DATAGRAM_CLEAR_BYTES,
                                              NULL, out + AT_NONCE, key);
    return DATAGRAM_CLEAR_BYTES + size + DATAGRAM_TAG_BYTES;
}

static bool is_fresh(const struct replay_guard *guard, uint64_t number)
{
    return guard->numbers[number % REPLAY_WINDOW] < number &&
           (number > guard->highest || guard->highest - number < REPLAY_WINDOW);
}

bool datagram_open(struct datagram *datagram, blob sealed, const uint8_t *key,
                   struct replay_guard *guard, uint8_t *room)
{
    if (sealed.len < DATAGRAM_CLEAR_BYTES + DATAGRAM_HEAD_BYTES + DATAGRAM_TAG_BYTES ||
        sealed.len > DATAGRAM_MOST_BYTES)
        return false;

    uint64_t number = get_big_endian(sealed.data + RELIABLE_UDP_ID_BYTES, NUMBER_BYTES);
    size_t rest = sealed.len - DATAGRAM_CLEAR_BYTES - DATAGRAM_HEAD_BYTES - DATAGRAM_TAG_BYTES;

    if (!is_fresh(guard, number) ||
        crypto_aead_chacha20poly1305_ietf_decrypt(
            room, NULL, NULL, sealed.data + DATAGRAM_CLEAR_BYTES, sealed.len - DATAGRAM_CLEAR_BYTES,
            sealed.data, DATAGRAM_CLEAR_BYTES, sealed.data + AT_NONCE, key) != 0)
        return false;

    size_t map_size = room[AT_MAP_SIZE];

    if (map_size > MIN(rest, DATAGRAM_MOST_MAP_BYTES) ||
        rest - map_size > DATAGRAM_MOST_PAYLOAD_BYTES)
        return false;
    guard->numbers[number % REPLAY_WINDOW] = number;
    guard->highest = MAX(guard->highest, number);
    *datagram = (struct datagram){number,
                                  room[0],
                                  get_big_endian(room + AT_CONSUMED, NUMBER_BYTES),
                                  get_big_endian(room + AT_ECHO, NUMBER_BYTES),
                                  get_big_endian(room + AT_SEQUENCE, NUMBER_BYTES),
                                  blob_of(room + DATAGRAM_HEAD_BYTES, map_size),
                                  blob_of(room + DATAGRAM_HEAD_BYTES + map_size, rest - map_size)};
    return true;
}
