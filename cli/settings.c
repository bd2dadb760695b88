/* ferry settings: the table of variables, from which the manual's is made. */
#include "settings.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/settings.h"
#include "usage.h"

static const struct row {
    const char *variable, *kind, *fallback, *choices, *help;
} rows[] = {
#define SETTING_ROW(field, variable, kind, fallback, choices, help)                                \
    {variable, #kind, fallback, choices, help},
    SETTINGS(SETTING_ROW)
#undef SETTING_ROW
};

static void print_range(const struct row *row)
{
    if (strcmp(row->kind, "BYTES") == 0)
        printf(". From %s to 1G", row->choices);
    if (strcmp(row->kind, "CHOICE") != 0)
        return;
    printf(". One of ");
    for (const char *letter = row->choices; *letter; letter++)
        printf(*letter == '|' ? ", " : "%c", *letter);
}

int settings_main(int argc, char **argv)
{
    bool is_markdown = argc == 2 && strcmp(argv[1], "--markdown") == 0;
    if (argc == 2 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)) {
        puts("Usage: ferry settings [--markdown]\n"
             "\n"
             "Lists the FERRY_* variables with their defaults. ferry doctor shows those in force.");
        return 0;
    }
    if (argc > 1 && !is_markdown)
        return usage_error("ferry settings", "unknown argument '%s'", argv[argc - 1]);
    if (is_markdown)
        puts("| Variable | Default | Meaning |\n|---|---|---|");
    for (const struct row *row = rows; row < rows + sizeof rows / sizeof *rows; row++) {
        printf(is_markdown ? "| `%s` | %s | %s" : "%s=%s\n    %s", row->variable, row->fallback,
               row->help);
        print_range(row);
        puts(is_markdown ? " |" : ".");
    }
    return 0;
}
