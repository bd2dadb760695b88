/* What processes tell each other about their virtual GPUs, under any launcher. Each note is a read
 * lock on /dev/null, so it leaves no file and ends with its process. */
#ifndef FERRY_GPUS_BOARD_H
#define FERRY_GPUS_BOARD_H

#include "devices.h"

/* An IPC handle has no room for its owner. Gives -1 for one that was not noted. */
void board_note_owner(const cu_ipc_handle *handle, const struct device *owner);
int board_owner(const cu_ipc_handle *handle);

/* Whether this process has a context on `device`. */
void board_note_use(const struct device *device, bool is_used);
/* The lowest process id above `after` that has one on `gpu`, or 0. */
int board_next_user(int gpu, int after);

#endif
