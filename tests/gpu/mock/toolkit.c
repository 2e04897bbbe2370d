/* Both a driver and an NVRTC of CUDA 12.4. The image that it compiles is its name and first option.
 */
#include <stdio.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
// NOLINTBEGIN(readability-non-const-parameter)

static char image[64];

static int driver_version(int *version) {
    *version = 12040;
    return 0;
}

int cuGetProcAddress_v2(const char *name, void **function) {
    *function = (void *)driver_version;
    return 0;
}

int nvrtcVersion(int *major, int *minor) {
    *major = 12;
    *minor = 4;
    return 0;
}

int nvrtcGetNumSupportedArchs(int *count) {
    *count = 2;
    return 0;
}

int nvrtcGetSupportedArchs(int *into) {
    into[0] = 70;
    into[1] = 90;
    return 0;
}

int nvrtcCreateProgram(void **program) {
    *program = image;
    return 0;
}

int nvrtcCompileProgram(void *program, int count, const char *const *options) {
    snprintf(image, sizeof image, "NVRTC 12.4 %s", options[0]);
    return 0;
}

int nvrtcGetPTXSize(void *program, size_t *size) {
    *size = strlen(image) + 1;
    return 0;
}

int nvrtcGetPTX(void *program, char *into) {
    memcpy(into, image, strlen(image) + 1);
    return 0;
}

static int has_none(void) {
    return 1;
}

#define NONE(name) int name(void) __attribute__((alias("has_none")))
NONE(nvrtcGetProgramLogSize);
NONE(nvrtcGetProgramLog);
NONE(nvrtcGetCUBINSize);
NONE(nvrtcGetCUBIN);
NONE(nvrtcAddNameExpression);
NONE(nvrtcGetLoweredName);
// NOLINTEND(readability-non-const-parameter)
