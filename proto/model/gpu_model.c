#include "proto/model/gpu_model.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

static bool is_word_byte(char c)
{
    return isalnum((unsigned char)c) || (unsigned char)c >= 0x80;
}

static bool is_maker_word(const char *word, size_t len)
{
    static const char *const words[] = {"nvidia", "geforce", "tesla"};

    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        if (len == strlen(words[i]) && strncasecmp(word, words[i], len) == 0)
            return true;
    return false;
}

static struct gpu_model split_words(const char *name, size_t name_len)
{
    const char *end = name + MIN(name_len, GPU_MODEL_MAX_BYTES);
    struct gpu_model model;
    size_t used = 0;

    while (name < end) {
        size_t len = 0;

        while (name + len < end && is_word_byte(name[len]))
            len++;
        if (len > 3 && (strncasecmp(name, "rtx", 3) == 0 || strncasecmp(name, "gtx", 3) == 0))
            len = 3;
        if (len && !is_maker_word(name, len)) {
            if (used)
                model.words[used++] = ' ';
            for (size_t i = 0; i < len; i++)
                model.words[used++] = (char)tolower((unsigned char)name[i]);
        }
        name += len ? len : 1;
    }
    model.words[used] = '\0';
    return model;
}

struct gpu_model gpu_model_of(const char *name)
{
    return split_words(name, strlen(name));
}

/* Returns whether `wanted` consists of some of `words` in order, with or without spaces between. */
static bool words_spell(const char *words, const char *wanted)
{
    size_t wanted_len = strlen(wanted);
    bool reached[sizeof(struct gpu_model) + 1] = {true};

    while (*words) {
        size_t len = strcspn(words, " ");

        for (size_t at = wanted_len; at-- > 0;)
            if (reached[at] && strncmp(wanted + at, words, len) == 0)
                reached[at + len + (wanted[at + len] == ' ')] = true;
        words += len + (words[len] == ' ');
    }
    return wanted_len > 0 && reached[wanted_len];
}

bool gpu_model_matches(const char *wanted, const char *name)
{
    if (!*wanted)
        return true;

    struct gpu_model model = gpu_model_of(name);

    while (*wanted) {
        size_t len = strcspn(wanted, ",");

        if (words_spell(model.words, split_words(wanted, len).words))
            return true;
        wanted += len + (wanted[len] == ',');
    }
    return false;
}

uint64_t gpu_nominal_mib(uint64_t reported_mib)
{
    return (reported_mib + 1023) / 1024 * 1024;
}

uint64_t gpu_advertised_mib(const char *name, uint64_t nominal_mib)
{
    /* With ECC on, cards of these sizes keep a sixteenth of their memory for its check bits. */
    static const uint64_t ecc_sizes_gib[] = {16, 20, 24, 32, 48};
    struct gpu_model model = gpu_model_of(name);

    /* A MIG instance's profile names its size, as in "mig 7g 80gb". */
    for (const char *word = strstr(model.words, " mig "); word; word = strchr(word + 1, ' ')) {
        char *end;
        uint64_t gib = strtoul(word, &end, 10);

        if (strncmp(end, "gb", 2) == 0)
            return MAX(gib * 1024, nominal_mib);
    }
    for (size_t i = 0; i < ARRAY_LEN(ecc_sizes_gib); i++)
        if (nominal_mib == gpu_nominal_mib(ecc_sizes_gib[i] * 1024 / 16 * 15))
            return ecc_sizes_gib[i] * 1024;
    return nominal_mib;
}

uint32_t gpu_model_mig_slices(const char *name)
{
    struct gpu_model model = gpu_model_of(name);
    const char *mig = strstr(model.words, " mig ");

    return mig ? (uint32_t)MIN(MAX(strtoul(mig + strlen(" mig "), NULL, 10), 1), 7) : 0;
}
