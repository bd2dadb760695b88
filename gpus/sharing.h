/* Memory that goes to another process, which must learn whose it is. */
#ifndef FERRY_GPUS_SHARING_H
#define FERRY_GPUS_SHARING_H

#include "call.h"

/* In the first two, `detail` is the ledger's book: pools or allocations. */
handler export_descriptor, import_descriptor, get_ipc_handle, open_ipc_handle;

#endif
