/* Puts the front ends before the libraries that a program would load by itself. */
#ifndef FERRY_CLI_PRELOAD_H
#define FERRY_CLI_PRELOAD_H

#include <stdbool.h>

/* Changes the environment that programs will inherit. Says on standard error why it could not. */
bool preload_front_ends(void);
/* The same for the recorder of `ferry check`. */
bool preload_recorder(void);

#endif
