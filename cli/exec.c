#include "exec.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <unistd.h>

#include "child.h"
#include "gpus.h"
#include "launch.h"
#include "preload.h"
#include "usage.h"

static const char command[] = "ferry exec";

static void print_help(void)
{
    printf("Usage: ferry exec [OPTION...] PROGRAM [ARGUMENT...]\n"
           "\n"
           "Runs PROGRAM, and all that it starts, on Ferry in place of NCCL, and lets its MPI\n"
           "take GPU memory. Python's clients of NVSHMEM and cuFFTMp get Ferry too. It goes\n"
           "under a launcher or around one:\n"
           "\n"
           "  mpirun -np 2 ferry exec ./app\n"
           "  ferry exec torchrun --nproc-per-node 2 train.py\n"
           "\n" GPUS_HELP "  -h, --help          print this\n");
}

int exec_main(int argc, char **argv)
{
    static const struct option names[] = {
        GPUS_OPTIONS, {"help", no_argument, NULL, 'h'}, {NULL, 0, NULL, 0}};
    struct gpus_options gpus = {0};
    for (int option; (option = getopt_long_only(argc, argv, "+:h", names, NULL)) != -1;) {
        if (option == 'h') {
            print_help();
            return 0;
        }
        if (option < GPUS_COUNT)
            return usage_bad_option(command, option, argv[optind - 1]);
        if (!gpus_take(command, option, optarg, &gpus))
            return USAGE_FAILED;
    }
    char **program = argv + optind;
    if (!*program)
        return usage_error(command, "no program was given");
    int failure = gpus_show(command, &gpus);
    if (failure)
        return failure;
    if (!preload_suits(*program) || !preload_front_ends())
        return LAUNCH_FAILED;
    execvp(*program, program);
    return child_report_not_started(*program, "", errno);
}
