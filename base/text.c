#include "base/text.h"

#include <ctype.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

/* Returns the length of the character at `text`, or 0 if it is not valid UTF-8. */
static size_t utf8_decode(const char *text, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    size_t len = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;

    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;
    *code &= 0x7fU >> len;
    for (size_t i = 1; i < len; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;

    return *code < least[len] || *code > 0x10ffff || surrogate ? 0 : len;
}

/* Includes the bidirectional controls, which change the order in which a terminal shows text. */
static bool is_control(uint32_t code)
{
    bool reorders = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);

    return code < 0x20 || (code >= 0x7f && code < 0xa0) || reorders;
}

char *text_trim(char *text)
{
    size_t len = strlen(text += strspn(text, " \t"));

    while (len && isspace((unsigned char)text[len - 1]))
        text[--len] = '\0';
    return text;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

void text_escape(char *out, size_t size, const char *text)
{
    size_t used = 0;

    while (*text && used + 5 <= size) {
        uint32_t code;
        size_t len = utf8_decode(text, &code);

        if (len && !is_control(code)) {
            memcpy(out + used, text, len);
            used += len;
            text += len;
        } else {
            used += (size_t)snprintf(out + used, 5, "\\x%02x", (unsigned char)*text++);
        }
    }
    out[used] = '\0';
}

static size_t valid_prefix(const char *text)
{
    size_t at = 0, len;
    uint32_t code;

    while (text[at] && (len = utf8_decode(text + at, &code)))
        at += len;
    return at;
}

void text_repair(char *text)
{
    while (*(text += valid_prefix(text)))
        *text = '?';
}

bool text_fits(const char *text, size_t most_bytes)
{
    return strlen(text) <= most_bytes && text[valid_prefix(text)] == '\0';
}

static size_t wide_columns(uint32_t code)
{
    static locale_t utf8;

    if (!utf8 && !(utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL)))
        return 1;

    locale_t before = uselocale(utf8);
    int columns = wcwidth((wchar_t)code);

    uselocale(before);
    return columns < 0 ? 1 : (size_t)columns;
}

size_t text_width(const char *text)
{
    size_t width = 0;

    while ((signed char)text[width] > 0)
        width++;
    for (text += width; *text;) {
        uint32_t code;
        size_t len = utf8_decode(text, &code);

        width += len > 1 ? wide_columns(code) : 1;
        text += len ? len : 1;
    }
    return width;
}

bool text_is_name(const char *text)
{
    if (!isalnum((unsigned char)*text) || strlen(text) > NAME_MAX_BYTES)
        return false;
    for (; *text; text++)
        if (!isalnum((unsigned char)*text) && !strchr("._-", *text))
            return false;
    return true;
}

bool text_resembles(const char *typed, const char *word)
{
    size_t typed_len = strlen(typed), word_len = strlen(word);
    size_t row[NAME_MAX_BYTES + 1];

    if (word_len > NAME_MAX_BYTES)
        return false;
    for (size_t j = 0; j <= word_len; j++)
        row[j] = j;
    for (size_t i = 0; i < typed_len; i++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= word_len; j++) {
            size_t replaced = diagonal + (tolower((unsigned char)typed[i]) != word[j - 1]);

            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[word_len] <= (word_len > 3 ? 2 : 1);
}
