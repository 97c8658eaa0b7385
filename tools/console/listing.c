#include "tools/console/listing.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/parse/dates.h"
#include "proto/model/money.h"

/* One word of a filter: TEXT, COLUMN:TEXT or COLUMN=TEXT. A leading '!' negates it. */
struct term {
    const char *text;
    int column; /* -1 for any column */
    bool is_exact, is_negated, has_digit;
};

struct query {
    char text[TYPED_BYTES];
    struct term terms[TYPED_BYTES / 2];
    size_t count;
};

struct keyed_item {
    struct value value;
    size_t item;
};

const char *listing_column_name(const struct column *column)
{
    return column->heading + (*column->heading == '>');
}

const char *listing_value_text(struct value value, struct value_text *buffer)
{
    const char *text = value.text ? value.text : "";

    if (value.kind == VALUE_NONE || value.kind == VALUE_TEXT)
        return value.kind == VALUE_TEXT ? text : "-";
    if (value.kind == VALUE_NUMBER)
        snprintf(buffer->text, sizeof(buffer->text), "%" PRId64 "%s%s", value.number,
                 *text ? " " : "", text);
    else
        snprintf(buffer->text, sizeof(buffer->text), "%s",
                 (value.kind == VALUE_SECONDS ? format_duration((uint64_t)value.number)
                  : value.kind == VALUE_MONEY ? money_format(value.number)
                                              : format_moment(value.number))
                     .text);
    return buffer->text;
}

/* The start of a heading is enough, and one like NODE/REASON matches by either name. */
static bool is_named(const struct column *column, const char *name, size_t len)
{
    const char *first = listing_column_name(column), *second = strchr(first, '/');

    return len && (strncasecmp(first, name, len) == 0 ||
                   (second && strncasecmp(second + 1, name, len) == 0));
}

static void query_parse(struct query *query, const struct tab *tab, const char *words)
{
    char *rest;

    snprintf(query->text, sizeof(query->text), "%s", words);
    query->count = 0;
    for (char *word = strtok_r(query->text, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        struct term term = {word + (*word == '!'), -1, .is_negated = *word == '!'};
        size_t len = strcspn(term.text, ":=");

        for (int i = 0; term.column < 0 && term.text[len] && i < tab->column_count; i++)
            if (is_named(&tab->columns[i], term.text, len)) {
                term.column = i;
                term.is_exact = term.text[len] == '=';
                term.text += len + 1;
            }
        term.has_digit = isdigit((unsigned char)term.text[*term.text == '-']);
        if (*term.text)
            query->terms[query->count++] = term;
    }
}

static bool cell_matches(struct value value, const struct term *term)
{
    struct value_text buffer;

    /*
     * Durations keep changing, so they would match a number by chance. They count only in a term
     * that names their column.
     */
    if (value.kind == VALUE_NONE || (value.kind == VALUE_SECONDS && term->column < 0))
        return false;

    const char *text = term->has_digit ? listing_value_text(value, &buffer) : value.text;

    return text && (term->is_exact ? strcasecmp(text, term->text) == 0
                                   : strcasestr(text, term->text) != NULL);
}

static bool row_matches(const struct query *query, const struct tab *tab, const struct view *view,
                        size_t item, struct arena *scratch)
{
    for (const struct term *term = query->terms; term < query->terms + query->count; term++) {
        bool is_found = false;

        for (int i = 0; !is_found && i < tab->column_count; i++)
            is_found = (term->column < 0 || term->column == i) &&
                       cell_matches(tab->value(view, item, i, scratch), term);
        if (is_found == term->is_negated)
            return false;
    }
    return true;
}

static int by_value(const void *a, const void *b, void *is_reversed)
{
    const struct keyed_item *x = a, *y = b;
    int order = COMPARE(x->value.kind, y->value.kind);

    if (!order)
        order = COMPARE(x->value.number, y->value.number);
    if (!order && x->value.text != y->value.text && x->value.text && y->value.text)
        order = strverscmp(x->value.text, y->value.text);
    return !order ? COMPARE(x->item, y->item) : *(bool *)is_reversed ? -order : order;
}

static void sort(struct listing *listing, const struct view *view, struct arena *scratch)
{
    size_t count = listing->items.len, *items = listing->items.items;
    struct keyed_item *keyed = ARENA_ARRAY(scratch, struct keyed_item, count + 1);

    for (size_t i = 0; i < count; i++)
        keyed[i] = (struct keyed_item){
            listing->sort_column
                ? listing->tab->value(view, items[i], listing->sort_column - 1, scratch)
                : count_value((int64_t)i + 1),
            items[i]};
    qsort_r(keyed, count, sizeof(*keyed), by_value, &listing->is_reversed);
    for (size_t i = 0; i < count; i++)
        items[i] = keyed[i].item;
}

void listing_refresh(struct listing *listing, const struct view *view)
{
    const struct tab *tab = listing->tab;
    struct arena scratch = {0};
    struct query query;

    if (!listing->is_stale)
        return;
    listing->is_stale = false;
    listing->items.len = 0;
    query_parse(&query, tab, listing->filter);
    for (size_t item = 0, count = tab->count(view); item < count; item++)
        if (row_matches(&query, tab, view, item, &scratch))
            VEC_PUSH(listing->items, item);
    if (listing->sort_column || listing->is_reversed)
        sort(listing, view, &scratch);
    arena_free(&scratch);
    for (size_t row = 0; listing->is_pinned && row < listing->items.len; row++)
        if (tab->identity(view, listing->items.items[row]) == listing->chosen_identity)
            listing->chosen = row;
    listing->chosen = MIN(listing->chosen, MAX(listing->items.len, 1) - 1);
    if (!listing->is_pinned)
        return;

    uint64_t identity = listing->chosen_identity;

    listing_choose(listing, view, listing->chosen);
    if (identity != listing->chosen_identity)
        listing->row_gone_us = clock_steady_us();
}

void listing_choose(struct listing *listing, const struct view *view, size_t row)
{
    listing->is_pinned = row < listing->items.len;
    if (!listing->is_pinned)
        return;
    listing->chosen = row;
    listing->chosen_identity = listing->tab->identity(view, listing->items.items[row]);
}

bool listing_search(struct listing *listing, const struct view *view, const char *words,
                    size_t from)
{
    struct arena scratch = {0};
    struct query query;
    bool is_found = false;

    query_parse(&query, listing->tab, words);
    for (size_t i = 0; !is_found && i < listing->items.len; i++) {
        size_t row = (from + i) % listing->items.len;

        is_found = row_matches(&query, listing->tab, view, listing->items.items[row], &scratch);
        if (is_found)
            listing_choose(listing, view, row);
    }
    arena_free(&scratch);
    return is_found;
}

size_t listing_map_cell(const struct listing *listing, const struct view *view)
{
    size_t count = listing->tab->map_cell_count && listing->items.len
                       ? listing->tab->map_cell_count(view, listing->items.items[listing->chosen])
                       : 0;

    return MIN(listing->map_cell, MAX(count, 1) - 1);
}

struct subject listing_subject(const struct listing *listing, const struct view *view)
{
    if (!listing->items.len)
        return (struct subject){0};
    return listing->tab->subject(view, listing->items.items[listing->chosen],
                                 listing_map_cell(listing, view));
}

void listing_free(struct listing *listing)
{
    VEC_FREE(listing->items);
}
