#include "base/settings.h"

#include <ctype.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"

enum kind {
    CHOICE,
    BYTES,
    DURATION,
    COUNT,
    TEXT
};

struct unit {
    const char *suffix;
    double factor;
};

static const struct row {
    const char *variable;
    enum kind kind;
    const char *fallback, *choices;
    size_t offset;
} rows[] = {
#define SETTING_ROW(field, variable, kind, fallback, choices, help)                                \
    {variable, kind, fallback, choices, offsetof(struct settings, field)},
    SETTINGS(SETTING_ROW)
#undef SETTING_ROW
};

enum {
    ROWS = sizeof rows / sizeof *rows,
    VALUE_BYTES = 64,
    MOST_BYTES = 1 << 30,
    LEAST_PORT = 1024,
    FEWEST_PORTS = 16
};

static struct settings values;
static struct port_range ports;
static struct text complaints;

/* Lower case, '-' for '_', and no blanks or quotes around it, as env files tend to leave. */
static bool normalise(const char *raw, char value[VALUE_BYTES])
{
    static const char padding[] = " \t\r\n\"'";
    raw += strspn(raw, padding);
    size_t length = strlen(raw);
    while (length && strchr(padding, raw[length - 1]))
        length--;
    if (length >= VALUE_BYTES)
        return false;
    for (size_t i = 0; i < length; i++)
        value[i] = (char)(raw[i] == '_' ? '-' : tolower((unsigned char)raw[i]));
    value[length] = '\0';
    return true;
}

static bool parse_choice(const char *value, const char *choices, int64_t *choice)
{
    for (int index = 0; *choices; index++) {
        size_t length = strcspn(choices, "|");
        if (strlen(value) == length && strncmp(value, choices, length) == 0) {
            *choice = index;
            return true;
        }
        choices += length + (choices[length] == '|');
    }
    return false;
}

/* Not strtod, whose decimal point follows the program's locale. */
static bool parse_quantity(const char *value, const struct unit *units, int64_t *quantity)
{
    double number = 0;
    double divisor = 1;
    int digits = 0;
    for (bool fraction = false;; value++) {
        if (*value == '.' && !fraction) {
            fraction = true;
            continue;
        }
        if (!isdigit((unsigned char)*value))
            break;
        number = number * 10 + (*value - '0');
        divisor *= fraction ? 10 : 1;
        digits++;
    }
    value += strspn(value, " ");
    for (; digits && units->suffix; units++)
        if (strcmp(value, units->suffix) == 0 && number * units->factor / divisor < 1e18) {
            *quantity = (int64_t)(number * units->factor / divisor);
            return true;
        }
    return false;
}

bool settings_parse_bytes(const char *text, int64_t *bytes)
{
    static const struct unit sizes[] = {{"", 1},        {"b", 1},        {"k", 0x1p10},
                                        {"kb", 0x1p10}, {"kib", 0x1p10}, {"m", 0x1p20},
                                        {"mb", 0x1p20}, {"mib", 0x1p20}, {"g", 0x1p30},
                                        {"gb", 0x1p30}, {"gib", 0x1p30}, {NULL, 0}};
    char value[VALUE_BYTES] = {0};
    return normalise(text, value) && parse_quantity(value, sizes, bytes);
}

static bool parse(const struct row *row, const char *raw)
{
    static const struct unit times[] = {{"", 1e9},   {"ms", 1e6},   {"s", 1e9},   {"sec", 1e9},
                                        {"m", 6e10}, {"min", 6e10}, {"h", 36e11}, {NULL, 0}};
    void *field = (char *)&values + row->offset;
    if (row->kind == TEXT) {
        *(const char **)field = raw;
        return true;
    }
    char value[VALUE_BYTES] = {0};
    if (!normalise(raw, value))
        return false;
    if (!value[0])
        return true;
    if (row->kind == CHOICE)
        return parse_choice(value, row->choices, field);
    if (row->kind == DURATION)
        return parse_quantity(value, times, field);
    if (row->kind == COUNT)
        return !strchr(value, '.') && strlen(value) < 5 &&
               parse_quantity(value, (struct unit[]){{"", 1}, {NULL, 0}}, field);
    int64_t bytes = 0;
    if (!settings_parse_bytes(value, &bytes) || bytes < strtol(row->choices, NULL, 10) << 10 ||
        bytes > MOST_BYTES)
        return false;
    *(int64_t *)field = bytes;
    return true;
}

static void complain_of_value(const struct row *row, const char *raw)
{
    text_add(&complaints, "%s%s=\"%.80s\" is not valid. It takes ", complaints.length ? "\n  " : "",
             row->variable, raw);
    if (row->kind == BYTES)
        text_add(&complaints, "a size from %s to 1G, such as 8M or 512KiB.", row->choices);
    else if (row->kind == DURATION)
        text_add(&complaints, "a time such as 30 (seconds), 1.5s, 200ms, 10m or 1h.");
    else if (row->kind == COUNT)
        text_add(&complaints, "a whole number below 10000.");
    else
        text_add(&complaints, "%s.", row->choices);
}

static bool parse_ports(const char *raw)
{
    char value[VALUE_BYTES] = {0};
    char *end = NULL;
    if (!normalise(raw, value))
        return false;
    if (!value[0])
        return true;
    long first = strtol(value, &end, 10);
    end += strspn(end, " ");
    /* Firewalls write either. */
    long last = *end == '-' || *end == ':' ? strtol(end + 1, &end, 10) : 0;
    if (*end || first < LEAST_PORT || last > UINT16_MAX || last < first ||
        last - first + 1 < FEWEST_PORTS)
        return false;
    ports = (struct port_range){(uint16_t)first, (uint16_t)last};
    return true;
}

static size_t edit_distance(const char *typed, size_t typed_length, const char *name)
{
    size_t length = strlen(name);
    size_t costs[VALUE_BYTES];
    for (size_t j = 0; j <= length; j++)
        costs[j] = j;
    for (size_t i = 0; i < typed_length; i++) {
        size_t diagonal = costs[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replace = diagonal + (toupper((unsigned char)typed[i]) != name[j - 1]);
            size_t skip = 1 + (costs[j] < costs[j - 1] ? costs[j] : costs[j - 1]);
            diagonal = costs[j];
            costs[j] = replace < skip ? replace : skip;
        }
    }
    return costs[length];
}

static void check_name(const char *entry)
{
    size_t length = strcspn(entry, "=");
    const struct row *nearest = rows;
    size_t least = SIZE_MAX;
    for (const struct row *row = rows; row < rows + ROWS; row++) {
        if (strlen(row->variable) == length && strncmp(entry, row->variable, length) == 0)
            return;
        size_t distance = edit_distance(entry, length, row->variable);
        if (distance < least) {
            least = distance;
            nearest = row;
        }
    }
    text_add(&complaints, "%s%.*s is not a setting.", complaints.length ? "\n  " : "", (int)length,
             entry);
    if (least <= 3)
        text_add(&complaints, " Did you mean %s?", nearest->variable);
    text_add(&complaints, " The settings are");
    for (const struct row *row = rows; row < rows + ROWS; row++)
        text_add(&complaints, " %s%c", row->variable, row + 1 < rows + ROWS ? ',' : '.');
}

static void read_environment(void)
{
    for (const struct row *row = rows; row < rows + ROWS; row++) {
        parse(row, row->fallback);
        const char *raw = getenv(row->variable);
        if (raw && !parse(row, raw))
            complain_of_value(row, raw);
    }
    if (!parse_ports(values.ports))
        text_add(&complaints,
                 "%sFERRY_PORTS=\"%.80s\" is not valid. It takes a range of at least %d ports "
                 "between %d and %d, such as 20000-20999.",
                 complaints.length ? "\n  " : "", values.ports, FEWEST_PORTS, LEAST_PORT,
                 UINT16_MAX);
    for (char **entry = environ; entry && *entry; entry++)
        if (strncasecmp(*entry, "FERRY_", strlen("FERRY_")) == 0)
            check_name(*entry);
}

const struct settings *settings(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_environment);
    return &values;
}

struct port_range settings_ports(void)
{
    settings();
    return ports;
}

ferry_status settings_check(void)
{
    settings();
    return complaints.length ? error_set(FERRY_ERR_SETTING, "%s", complaints.chars) : FERRY_OK;
}

ferry_status settings_find(const char *variable, int64_t *value)
{
    TRY(settings_check());
    for (const struct row *row = rows; row < rows + ROWS; row++)
        if (row->kind != TEXT && strcmp(row->variable, variable) == 0) {
            *value = *(const int64_t *)((const char *)&values + row->offset);
            return FERRY_OK;
        }
    return error_set(FERRY_ERR_ARGUMENT, "%.80s is not a setting with a number", variable);
}
