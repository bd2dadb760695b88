/* Puts the front ends before the libraries that a program would load by itself. */
#ifndef FERRY_CLI_PRELOAD_H
#define FERRY_CLI_PRELOAD_H

#include <limits.h>
#include <stdbool.h>

/* That of the front ends' libraries, which lies beside the libferry.so that this command has
 * loaded. Says on standard error if it is missing. */
bool preload_find_folder(char folder[PATH_MAX]);

/* False, with the remedy on standard error, if `program` holds a library that Ferry would have to
 * replace. A program that is not found is left for exec to report. */
bool preload_suits(const char *program);

/* Changes the environment that programs will inherit. Says on standard error why it could not. */
bool preload_front_ends(void);
/* The same for the layer of --gpus, and the recorder of `ferry check`. */
bool preload_virtual_gpus(void);
bool preload_recorder(void);

#endif
