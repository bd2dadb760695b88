#include "run/run.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "ferry.h"
#include "gpus.h"
#include "launch.h"
#include "preload.h"
#include "usage.h"

static const char command[] = "ferry run";

static void print_help(void)
{
    printf("Usage: ferry run -n N [OPTION...] PROGRAM [ARGUMENT...]\n"
           "\n"
           "Starts N ranks of PROGRAM on this machine. Rank 0 gets standard input. The exit\n"
           "status is that of the first rank to fail, or 1 if a communicator failed and the\n"
           "program never saw that. No process of the job is left behind.\n"
           "\n"
           "  -n, -np, --ranks N  the number of ranks, 1 to %d; with --gpus, one for each GPU\n"
           "                      unless this is given\n"
           "  --mps               give the job a private MPS daemon, so that ranks on one GPU\n"
           "                      run at the same time\n"
           "  --keep-going        when a rank fails, leave the others running\n"
           "  --no-preload        leave NCCL and MPI as they are: see 'ferry exec --help'\n"
           "  --grace SECONDS     how long ranks have to end after a failure or a signal, before\n"
           "                      SIGTERM and again before SIGKILL (default %d)\n" GPUS_HELP
           "  -h, --help          print this\n",
           FERRY_MAX_RANKS, LAUNCH_DEFAULT_GRACE_SECONDS);
}

int run_main(int argc, char **argv)
{
    static const struct option names[] = {USAGE_RANK_OPTIONS,
                                          GPUS_OPTIONS,
                                          {"mps", no_argument, NULL, 'm'},
                                          {"keep-going", no_argument, NULL, 'k'},
                                          {"grace", required_argument, NULL, 'g'},
                                          {"no-preload", no_argument, NULL, 'p'},
                                          {"help", no_argument, NULL, 'h'},
                                          {NULL, 0, NULL, 0}};
    struct launch_options options = {0};
    struct gpus_options gpus = {0};
    bool preloads = true;
    for (int option; (option = getopt_long_only(argc, argv, "+:n:h", names, NULL)) != -1;) {
        switch (option) {
        case 'n':
            if (!usage_ranks(command, optarg, &options.ranks))
                return USAGE_FAILED;
            break;
        case 'm':
            options.mps = true;
            break;
        case 'k':
            options.keep_going = true;
            break;
        case 'p':
            preloads = false;
            break;
        case 'g':
            if (!usage_seconds(optarg, &options.grace_seconds))
                return usage_error(command, "--grace takes seconds, more than 0, not '%s'", optarg);
            break;
        case 'h':
            print_help();
            return 0;
        default:
            if (option < GPUS_COUNT)
                return usage_bad_option(command, option, argv[optind - 1]);
            if (!gpus_take(command, option, optarg, &gpus))
                return USAGE_FAILED;
        }
    }
    if (!options.ranks)
        options.ranks = gpus.count;
    if (!options.ranks)
        return usage_error(command, "give the number of ranks before the program, as in -n 4");
    if (optind == argc)
        return usage_error(command, "no program was given");
    options.argv = argv + optind;
    int failure = gpus_show(command, &gpus);
    if (failure)
        return failure;
    if (preloads && !preload_suits(*options.argv))
        return LAUNCH_FAILED;
    return !preloads || preload_front_ends() ? launch_job(&options) : LAUNCH_FAILED;
}
