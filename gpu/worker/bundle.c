#include "gpu/worker/bundle.h"

#include <stdio.h>
#include <sys/sendfile.h>

#include "base/descriptor.h"
#include "base/fd.h"
#include "gpu/worker/server.h"

static bool append(int to, int from, off_t offset, size_t size) {
    for (ssize_t sent; size; size -= (size_t)sent)
        if ((sent = sendfile(to, from, &offset, size)) <= 0)
            return false;
    return true;
}

static uint64_t size_of(int fd) {
    off_t size = lseek(fd, 0, SEEK_END);
    return size < 0 ? 0 : (uint64_t)size;
}

void bundle_make(const struct backend_ops *ops, struct compilation compilation, unsigned guarding) {
    struct bundle bundle = {0};
    int output = compilation.image_fd;
    compilation.is_image = guarding & GUARDING_IMAGE;
    int forms[FORMS] = {compilation.is_image ? compilation.source_fd : memfd_empty("plain"),
                        memfd_empty("guarded")};
    compilation.image_fd = forms[FORM_GUARDED];
    if (compilation.is_image && native_is_module(forms[FORM_PLAIN], size_of(forms[FORM_PLAIN])))
        snprintf(bundle.why, sizeof bundle.why, "native operations are host code");
    else if (!ops->guards)
        snprintf(bundle.why, sizeof bundle.why, "this backend has no guards");
    else
        ops->guards->make(&compilation, bundle.why);
    bundle.sizes[FORM_GUARDED] = size_of(forms[FORM_GUARDED]);

    bool needs_plain =
        bundle.sizes[FORM_GUARDED] ? (guarding & GUARDING_KEEPS_PLAIN) != 0 : *bundle.why != 0;
    compilation.image_fd = forms[FORM_PLAIN];
    if (needs_plain && !compilation.is_image)
        ops->compile(&compilation);
    bundle.sizes[FORM_PLAIN] = size_of(forms[FORM_PLAIN]);
    if (!bundle.sizes[FORM_PLAIN] && (needs_plain || !bundle.sizes[FORM_GUARDED]))
        return;
    if (write(output, &bundle, sizeof bundle) != sizeof bundle ||
        !append(output, forms[FORM_PLAIN], 0, bundle.sizes[FORM_PLAIN]) ||
        !append(output, forms[FORM_GUARDED], 0, bundle.sizes[FORM_GUARDED])) {
        perror("cannot write the guarded module");
        (void)!ftruncate(output, 0);
    }
}

int bundle_open(int fd, const struct bundle *bundle, enum form form) {
    off_t offset = (off_t)(sizeof *bundle + (form == FORM_GUARDED ? bundle->sizes[FORM_PLAIN] : 0));
    int copy = memfd_empty("understudy-module");
    if (!append(copy, fd, offset, bundle->sizes[form]) ||
        !memfd_fix_size(copy, bundle->sizes[form] + 1))
        fd_close(&copy);
    return copy;
}
