#include "tools/client/words.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

static size_t blank_length(const char *at)
{
    if (strncmp(at, NO_BREAK_SPACE, 2) == 0)
        return 2;
    return *at == ' ' || *at == '\t';
}

static bool ends_line(char c)
{
    return c == '\0' || c == '\n';
}

static bool skip_continuation(struct line_reader *reader)
{
    if (reader->at[0] != '\\' || reader->at[1] != '\n')
        return false;
    reader->at += 2;
    reader->line++;
    return true;
}

static bool read_word(struct line_reader *reader, struct buffer *word, struct error *error)
{
    char quote = 0;

    while (!ends_line(*reader->at) && (quote || !blank_length(reader->at))) {
        if (quote != '\'' && skip_continuation(reader))
            continue;

        char c = *reader->at++, next = *reader->at;

        if (c == '\\' && !ends_line(next) && (!quote || (quote == '"' && strchr("\"\\$`", next))))
            buffer_add(word, reader->at++, 1);
        else if (c == quote)
            quote = 0;
        else if (!quote && (c == '"' || c == '\''))
            quote = c;
        else if (!quote && strchr("|&;<>", c))
            return FAIL(error,
                        "no shell reads this line, so '%c' would do nothing; quote it, or "
                        "write -- sh -c '...'",
                        c);
        else
            buffer_add(word, &c, 1);
    }
    return !quote || FAIL(error, "a %c is not closed", quote);
}

bool words_read_line(struct line_reader *reader, struct arena *arena, word_list *words,
                     struct error *error)
{
    struct buffer word = {0};
    bool valid = true;

    while (valid && !ends_line(*reader->at)) {
        if (skip_continuation(reader))
            continue;
        if (blank_length(reader->at)) {
            reader->at += blank_length(reader->at);
        } else if (*reader->at == '#') {
            reader->at += strcspn(reader->at, "\n");
        } else {
            buffer_truncate(&word, 0);
            valid = read_word(reader, &word, error);
            VEC_PUSH(*words, arena_strdup(arena, buffer_text(&word)));
        }
    }
    buffer_free(&word);
    reader->at += *reader->at != '\0';
    reader->line++;
    return valid;
}

const char *word_quote(struct arena *arena, const char *word)
{
    struct buffer quoted = {0};
    bool plain = *word != '\0';

    for (const char *at = word; *at; at++) {
        plain &= isalnum((unsigned char)*at) || strchr("_-+=/.,:@%", *at);
        if (*at == '\'')
            buffer_add_text(&quoted, "'\\''");
        else
            buffer_add(&quoted, at, 1);
    }
    if (!plain)
        word = arena_printf(arena, "'%s'", buffer_text(&quoted));
    buffer_free(&quoted);
    return word;
}
