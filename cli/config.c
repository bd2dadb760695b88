#include "config.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "preload.h"
#include "usage.h"

static const char command[] = "ferry config";

struct folders {
    char libraries[PATH_MAX], headers[PATH_MAX], home[PATH_MAX];
};

enum item {
    HOME,
    LIBDIR,
    INCLUDEDIR,
    NCCL,
    CFLAGS,
    LIBS,
    GPUS_LIBS,
    ENV,
    HELP
};

static const struct option options[] = {{"home", no_argument, NULL, HOME},
                                        {"libdir", no_argument, NULL, LIBDIR},
                                        {"includedir", no_argument, NULL, INCLUDEDIR},
                                        {"nccl", no_argument, NULL, NCCL},
                                        {"cflags", no_argument, NULL, CFLAGS},
                                        {"libs", no_argument, NULL, LIBS},
                                        {"gpus-libs", no_argument, NULL, GPUS_LIBS},
                                        {"env", no_argument, NULL, ENV},
                                        {"help", no_argument, NULL, HELP},
                                        {NULL, 0, NULL, 0}};

static void print_help(void)
{
    printf("Usage: ferry config [OPTION...]\n"
           "\n"
           "Prints the folders and flags that builds need, one to a line. With no option it\n"
           "lists them all.\n"
           "\n"
           "  --home        the front ends' folder, for NCCL_HOME or NVSHMEM_HOME\n"
           "  --libdir      the folder of libferry.so\n"
           "  --includedir  the folder of ferry.h\n"
           "  --nccl        Ferry's libnccl.so.2, for a client that takes a path\n"
           "  --cflags      the compiler's flags for Ferry's own API\n"
           "  --libs        the linker's flags for it\n"
           "  --gpus-libs   the linker's flags that let a static CUDA runtime follow --gpus\n"
           "  --env         shell commands that point builds at Ferry: eval \"$(ferry config "
           "--env)\"\n"
           "  -h, --help    print this\n");
}

static bool find_folders(struct folders *folders)
{
    char path[2 * PATH_MAX];
    if (!preload_find_folder(folders->home))
        return false;
    *strrchr(folders->home, '/') = '\0';
    memcpy(folders->libraries, folders->home, PATH_MAX);
    *strrchr(folders->libraries, '/') = '\0';
    /* A build that is not installed has them only among the front ends' headers. */
    snprintf(path, sizeof path, "%s/" HEADERS_FROM_LIBRARIES "/ferry.h", folders->libraries);
    if (access(path, F_OK) != 0)
        snprintf(path, sizeof path, "%s/include/ferry.h", folders->home);
    *strrchr(path, '/') = '\0';
    if (realpath(path, folders->headers))
        return true;
    fprintf(stderr, "%s: the headers are not in %s\n", command, path);
    return false;
}

/* As one word of a shell or a makefile's recipe. */
static void print_word(const char *before, const char *folder, const char *after)
{
    bool is_plain = true;
    for (const char *at = folder; *at; at++)
        is_plain &= isalnum((unsigned char)*at) || strchr("/._-+@", *at);
    printf("%s%s", before, is_plain ? "" : "'");
    for (const char *at = folder; *at; at++)
        if (*at == '\'')
            fputs("'\\''", stdout);
        else
            putchar(*at);
    printf("%s%s", is_plain ? "" : "'", after);
}

static void print_variable(const char *name, const char *folder, const char *below)
{
    printf("export %s=", name);
    print_word("", folder, below);
    putchar('\n');
}

static void print_list(const char *name, const char *folder, const char *below)
{
    printf("export %s=", name);
    print_word("", folder, below);
    printf("\"${%s:+:$%s}\"\n", name, name);
}

static void print_environment(const struct folders *folders)
{
    print_variable("NCCL_HOME", folders->home, "");
    print_variable("NVSHMEM_HOME", folders->home, "");
    print_variable("NVSHMEM_INC", folders->home, "/include");
    print_variable("NVSHMEM_LIB", folders->home, "/lib");
    print_variable("CUFFT_HOME", folders->home, "");
    print_variable("CUFFT_INC", folders->home, "/include");
    print_variable("CUFFT_LIB", folders->home, "/lib");
    /* The linker records it in programs, which then need no LD_LIBRARY_PATH. */
    print_list("LD_RUN_PATH", folders->home, "/lib");
    print_list("PKG_CONFIG_PATH", folders->libraries, "/pkgconfig");
    print_list("CMAKE_PREFIX_PATH", folders->libraries, "/cmake");
    print_list("CMAKE_PREFIX_PATH", folders->home, "");
}

static void print_item(enum item item, const struct folders *folders)
{
    switch (item) {
    case HOME:
        puts(folders->home);
        break;
    case LIBDIR:
        puts(folders->libraries);
        break;
    case INCLUDEDIR:
        puts(folders->headers);
        break;
    case NCCL:
        printf("%s/lib/libnccl.so.2\n", folders->home);
        break;
    case CFLAGS:
        print_word("-I", folders->headers, "\n");
        break;
    case LIBS:
        print_word("-L", folders->libraries, " ");
        print_word("-Xlinker -rpath=", folders->libraries, " -lferry\n");
        break;
    case GPUS_LIBS:
        print_word("-Xlinker @", folders->home, "/lib/ferry-gpus.options ");
        print_word("-L", folders->home, "/lib -lferry-gpus-linked\n");
        break;
    default:
        print_environment(folders);
    }
}

int config_main(int argc, char **argv)
{
    bool is_wanted[HELP] = {false};
    for (int option; (option = getopt_long_only(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == HELP || option == 'h') {
            print_help();
            return 0;
        }
        if (option > HELP)
            return usage_bad_option(command, option, argv[optind - 1]);
        is_wanted[option] = true;
    }
    if (optind < argc)
        return usage_error(command, "'%s' is not an option", argv[optind]);
    struct folders folders;
    if (!find_folders(&folders))
        return 1;
    for (enum item item = HOME; item < HELP; item++) {
        bool is_listed = argc == 1 && item != ENV;
        if (is_listed)
            printf("%-11s ", options[item].name);
        if (is_listed || is_wanted[item])
            print_item(item, &folders);
    }
    if (fflush(stdout) == 0)
        return 0;
    perror(command);
    return 1;
}
