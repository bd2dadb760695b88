#include "doctor/json.h"

#include <stdint.h>
#include <stdio.h>

static void begin_value(struct json *json, const char *key)
{
    if (json->depth)
        printf("%s\n%*s", json->has_sibling ? "," : "", 2 * json->depth, "");
    if (key)
        printf("\"%s\": ", key);
    json->has_sibling = true;
}

void json_open(struct json *json, const char *key, char bracket)
{
    begin_value(json, key);
    putchar(bracket);
    json->depth++;
    json->has_sibling = false;
}

void json_close(struct json *json, char bracket)
{
    json->depth--;
    if (json->has_sibling)
        printf("\n%*s", 2 * json->depth, "");
    printf("%c%s", bracket, json->depth ? "" : "\n");
    json->has_sibling = true;
}

void json_verbatim(struct json *json, const char *key, const char *text)
{
    begin_value(json, key);
    printf("%s", text ? text : "null");
}

void json_null(struct json *json, const char *key)
{
    json_verbatim(json, key, NULL);
}

void json_bool(struct json *json, const char *key, bool value)
{
    begin_value(json, key);
    printf("%s", value ? "true" : "false");
}

void json_number(struct json *json, const char *key, double value)
{
    begin_value(json, key);
    printf("%.15g", value);
}

/* The length of the UTF-8 character at `bytes`, or 0 if there is no valid one. */
static int character_length(const unsigned char *bytes)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;
    int length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < smallest[length] || code > 0x10ffff || is_surrogate ? 0 : length;
}

void json_string(struct json *json, const char *key, const char *value)
{
    begin_value(json, key);
    putchar('"');
    for (const unsigned char *bytes = (const unsigned char *)value; *bytes;) {
        int length = character_length(bytes);
        if (!length)
            printf("\\ufffd");
        else if (*bytes < ' ' || *bytes == 0x7f)
            printf("\\u%04x", *bytes);
        else
            printf("%s%.*s", *bytes == '"' || *bytes == '\\' ? "\\" : "", length, bytes);
        bytes += length ? length : 1;
    }
    putchar('"');
}
