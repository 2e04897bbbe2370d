/* What the conversations share: the device, the kernel and the model's weights. */
#ifndef CONVERSATIONS_SERVICE_H
#define CONVERSATIONS_SERVICE_H

#include <understudy/understudy.h>

#include "model.h"

struct service {
    ust_system *system;
    ust_inbox *inbox; /* for completions */
    ust_device *device;
    ust_stream stream;
    ust_kernel reply;
    ust_buffer embeddings; /* sealed, so they outlast any fault */
};

/* Opens the device as the command line asks, or ends the program. */
struct service service_open(int argc, char **argv);

/* The model's weights. */
uint32_t embedding(uint32_t token, uint32_t place);

#endif
