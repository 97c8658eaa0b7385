/*
 * Replaces libsodium's random numbers and its operations on curves. Nothing in the simulation
 * forges a signature or guesses a key, and the real operations would take most of its time. A wrong
 * key still fails, and the ciphers and hashes are the real ones.
 */
#include <sodium.h>
#include <string.h>

#include "tests/simulation/world.h"

int crypto_scalarmult_base(unsigned char *q, const unsigned char *n)
{
    for (size_t i = 0; i < KEY_BYTES; i++)
        q[i] = (uint8_t)~n[i];
    return 0;
}

int crypto_scalarmult(unsigned char *q, const unsigned char *n, const unsigned char *p)
{
    for (size_t i = 0; i < KEY_BYTES; i++)
        q[i] = n[i] ^ p[i];
    return 0;
}

int crypto_box_keypair(unsigned char *pk, unsigned char *sk)
{
    randombytes_buf(sk, KEY_BYTES);
    return crypto_scalarmult_base(pk, sk);
}

int crypto_box_seal(unsigned char *c, const unsigned char *m, unsigned long long mlen,
                    const unsigned char *pk)
{
    randombytes_buf(c, KEY_BYTES);
    return crypto_secretbox_easy(c + KEY_BYTES, m, mlen, c, pk);
}

int crypto_box_seal_open(unsigned char *m, const unsigned char *c, unsigned long long clen,
                         const unsigned char *pk, const unsigned char *sk)
{
    uint8_t key[KEY_BYTES];

    return crypto_scalarmult_base(key, sk) == 0 && memcmp(key, pk, KEY_BYTES) == 0
               ? crypto_secretbox_open_easy(m, c + KEY_BYTES, clen - KEY_BYTES, c, key)
               : -1;
}

int crypto_sign_seed_keypair(unsigned char *pk, unsigned char *sk, const unsigned char *seed)
{
    memcpy(sk, seed, KEY_BYTES);
    return crypto_scalarmult_base(pk, seed) | crypto_scalarmult_base(sk + KEY_BYTES, seed);
}

int crypto_sign_detached(unsigned char *sig, unsigned long long *siglen_p, const unsigned char *m,
                         unsigned long long mlen, const unsigned char *sk)
{
    (void)siglen_p;
    (void)mlen;
    memcpy(sig, m, KEY_BYTES);
    memcpy(sig + KEY_BYTES, sk + KEY_BYTES, KEY_BYTES);
    return 0;
}

int crypto_sign_verify_detached(const unsigned char *sig, const unsigned char *m,
                                unsigned long long mlen, const unsigned char *pk)
{
    (void)mlen;
    return memcmp(sig, m, KEY_BYTES) == 0 && memcmp(sig + KEY_BYTES, pk, KEY_BYTES) == 0 ? 0 : -1;
}

void randombytes_buf(void *const buf, const size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)buf)[i] = (uint8_t)chance_below(256);
}

uint32_t randombytes_uniform(const uint32_t upper_bound)
{
    return chance_below(upper_bound);
}

void crypto_aead_xchacha20poly1305_ietf_keygen(unsigned char k[KEY_BYTES])
{
    randombytes_buf(k, KEY_BYTES);
}
