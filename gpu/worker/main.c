/* understudy-worker: a device's spawner, one of its contexts, or one compilation. The library
 * starts it; people do not. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "gpu/ipc/orders.h"
#include "gpu/worker/bundle.h"
#include "gpu/worker/server.h"

enum { MODE = 1, BACKEND, CAPABILITY, SOURCE_NAME, FIRST_OPTION };

static bool asks_for_guards(const char *mode) {
    return strncmp(mode, WORKER_GUARD, strlen(WORKER_GUARD)) == 0;
}

static void compile(int count, char **arguments) {
    const struct backend_ops *ops =
        strcmp(arguments[BACKEND], "cuda") == 0 ? &cuda_backend : &host_backend;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dprintf(STDOUT_FILENO, WORKER_BANNER "%d\n", PROTOCOL_VERSION);
    struct compilation compilation = {.source_fd = STDIN_FILENO,
                                      .image_fd = WORKER_SOCKET,
                                      .name = arguments[SOURCE_NAME],
                                      .capability = arguments[CAPABILITY],
                                      .options = arguments + FIRST_OPTION,
                                      .option_count = (size_t)(count - FIRST_OPTION)};
    if (ops->compile && asks_for_guards(arguments[MODE]))
        bundle_make(ops, compilation, (unsigned)(arguments[MODE][strlen(WORKER_GUARD)] - '0'));
    else if (ops->compile)
        ops->compile(&compilation);
}

int main(int count, char **arguments) {
    arguments = spawner_serve(arguments);
    for (count = 0; arguments[count];)
        count++;
    if (count >= FIRST_OPTION && count <= FIRST_OPTION + UST_MAX_SOURCE_OPTIONS &&
        (strcmp(arguments[MODE], WORKER_COMPILE) == 0 || asks_for_guards(arguments[MODE]))) {
        compile(count, arguments);
        _exit(0);
    }
    struct stat socket;
    if (fstat(WORKER_SOCKET, &socket) || !S_ISSOCK(socket.st_mode)) {
        fputs("understudy-worker is started by libunderstudy, not by hand\n", stderr);
        return 2;
    }
    _exit(server_run(WORKER_SOCKET, NULL, &cuda_backend, &host_backend));
}
