/* Writes indented JSON to standard output. `key` is NULL inside an array and at the top. */
#ifndef FERRY_CLI_DOCTOR_JSON_H
#define FERRY_CLI_DOCTOR_JSON_H

#include <stdbool.h>

/* Start it zeroed. */
struct json {
    int depth;
    bool has_sibling;
};

/* `bracket` is one of { [ and then one of } ]. */
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);

void json_null(struct json *json, const char *key);
void json_bool(struct json *json, const char *key, bool value);
void json_number(struct json *json, const char *key, double value);

/* `text` is JSON already, or NULL. */
void json_verbatim(struct json *json, const char *key, const char *text);

/* Bytes that are not UTF-8 become U+FFFD. */
void json_string(struct json *json, const char *key, const char *value);

#endif
