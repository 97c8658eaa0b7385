#include "tools/jobspec/pasted.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

#define APOSTROPHE "\u2019"
#define MINUS_SIGN "\u2212"

/* A typographic dash stands for "--", except before a digit, another dash or a single letter. */
static const char *dashes_before(const char *rest)
{
    bool is_long_option = isalpha((unsigned char)rest[0]) &&
                          (islower((unsigned char)rest[1]) || rest[1] == '_' || rest[1] == '-');

    return is_long_option || !*rest || isspace((unsigned char)*rest) ? "--" : "-";
}

struct pasted pasted_read(const char *at, char before)
{
    static const char *const meanings[][2] = {
        {NO_BREAK_SPACE, " "}, {"\u2002", " "},  {"\u2003", " "},  {"\u2009", " "},
        {"\u202f", " "},       {"\u3000", " "},  {"\u200b", ""},   {"\ufeff", ""},
        {"\u201c", "\""},      {"\u201d", "\""}, {"\u201e", "\""}, {"\u2018", "'"},
        {APOSTROPHE, "'"},     {"\u2010", "-"},  {"\u2011", "-"},  {MINUS_SIGN, "-"}};
    static const char *const dashes[] = {"\u2013", "\u2014", MINUS_SIGN};

    if (isascii(*at))
        return (struct pasted){0};
    for (size_t i = 0; i < ARRAY_LEN(dashes); i++) {
        size_t len = strlen(dashes[i]);

        if (!text_starts_with(at, dashes[i]))
            continue;
        if (isblank((unsigned char)before) && !text_starts_with(at + len, dashes[i]))
            return (struct pasted){len, dashes_before(at + len)};
        if (strchr(" \t-=", before))
            return (struct pasted){len, "-"};
    }
    /* This is the apostrophe in a word like "it's". */
    if (text_starts_with(at, APOSTROPHE) && isalpha((unsigned char)before) &&
        isalpha((unsigned char)at[strlen(APOSTROPHE)]))
        return (struct pasted){0};
    for (size_t i = 0; i < ARRAY_LEN(meanings); i++)
        if (text_starts_with(at, meanings[i][0]))
            return (struct pasted){strlen(meanings[i][0]), meanings[i][1]};
    return (struct pasted){0};
}
