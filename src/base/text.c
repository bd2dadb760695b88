#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

void text_add(struct text *text, const char *format, ...)
{
    size_t room = sizeof text->chars - text->length;
    va_list arguments;
    va_start(arguments, format);
    int wanted = vsnprintf(text->chars + text->length, room, format, arguments);
    va_end(arguments);
    if (wanted > 0)
        text->length += (size_t)wanted < room ? (size_t)wanted : room - 1;
}

void text_add_marked(struct text *text, const bool *marks, int size)
{
    int count = 0;
    for (int rank = 0; rank < size; rank++)
        count += marks[rank];
    text_add(text, count == 1 ? "rank" : "ranks");
    const char *separator = " ";
    for (int first = 0, last = 0; first < size; first = ++last) {
        if (!marks[first])
            continue;
        while (last + 1 < size && marks[last + 1])
            last++;
        text_add(text, "%s%d", separator, first);
        if (last > first)
            text_add(text, "-%d", last);
        separator = ", ";
    }
}

void text_add_named(struct text *text, rank_set ranks, const uint16_t *names)
{
    bool marks[FERRY_MAX_JOB_RANKS] = {0};
    for (; ranks; ranks &= ranks - 1)
        marks[names ? names[ranks_first(ranks)] : ranks_first(ranks)] = true;
    text_add_marked(text, marks, FERRY_MAX_JOB_RANKS);
}

void text_add_ranks(struct text *text, rank_set ranks)
{
    text_add_named(text, ranks, NULL);
}
