/* Has guards catch a fault, in a source and then in a shared object.
 * Usage: guarded KERNEL_SOURCE <SHARED_OBJECT */
#include <stdio.h>

#include <understudy/understudy.h>

int main(int count, char **arguments) {
    static char image[1 << 20];
    size_t size = fread(image, 1, sizeof image, stdin);
    ust_system *system = NULL;
    ust_device *device = NULL;
    ust_inbox *inbox = NULL;
    ust_stream stream;
    ust_module modules[2];
    if (count < 2 || ust_system_create(NULL, &system) || ust_inbox_open(system, &inbox) ||
        ust_device_open(system, UST_DEVICE(.backend = UST_BACKEND_HOST, .guard = UST_GUARD_ALWAYS),
                        &device, NULL, 0) ||
        ust_stream_create(device, &stream) ||
        ust_module_compile(device, UST_SOURCE(.text = arguments[1]), UST_NOWHERE, &modules[0]) ||
        ust_module_load(device, image, size, UST_NOWHERE, &modules[1]))
        return 1;
    for (int i = 0; i < 2; i++) {
        ust_kernel kernel;
        const int64_t index = 1;
        const ust_message *message = NULL;
        if (ust_kernel_find(device, modules[i], "look_up", UST_NOWHERE, &kernel) ||
            ust_submit(device, stream,
                       UST_JOB(UST_STEPS(UST_CALL(.kernel = kernel,
                                                  UST_ARGS(UST_IN(UST_SCRATCH), UST_VALUE(index),
                                                           UST_OUT(UST_SCRATCH)))),
                               .scratch_size = sizeof(int)),
                       UST_TO(ust_inbox_actor(inbox), 0)) ||
            ust_inbox_receive(inbox, UST_SECONDS(60), &message))
            return 1;
        const ust_fault *fault = ((const ust_completion *)message->data)->fault;
        printf("%s at line %u\n", ust_status_name(message->status), fault ? fault->line : 0);
    }
    return ust_system_destroy(system) != UST_OK;
}
