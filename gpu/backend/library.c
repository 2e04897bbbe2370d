/* The loader knows a library by its path, so each keeps a descriptor whose number is in that. */
#include "gpu/backend/library.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/fd.h"
#include "gpu/backend/backend.h"
#include "gpu/backend/unique.h"

struct library {
    void *handle;
    int fd;
    char path[48];
};

static int check_image(struct bytes image, char *detail) {
    const char *flaw = NULL;
    if (image_is_elf(image.data, image.size) && image_is_cut_short(image.data, image.size))
        flaw = "it is not the whole of a shared object";
    else if (!image_is_elf(image.data, image.size) ||
             ((const Elf64_Ehdr *)(const void *)image.data)->e_type != ET_DYN)
        flaw = "the host backend takes a shared object, as `cc -shared -fPIC` makes";
    if (flaw)
        snprintf(detail, DETAIL_SIZE, "%s", flaw);
    return flaw ? ENOEXEC : 0;
}

/* A debugger opens this path too, and would take /proc/self for its own. The number is not that of
 * getpid if /proc belongs to another namespace. */
static void name_descriptor(struct library *library) {
    char process[16] = "";
    bool known = readlink("/proc/self", process, sizeof process - 1) > 0;
    snprintf(library->path, sizeof library->path, "/proc/%s/fd/%d", known ? process : "self",
             library->fd);
}

/* Takes over `fd`, which is -1 after a call that has set errno. */
static int load(int fd, struct library **opened, char *detail) {
    if (fd < 0)
        return errno;
    struct library *library = malloc(sizeof *library);
    if (!library) {
        fd_close(&fd);
        return ENOMEM;
    }
    library->fd = fd;
    name_descriptor(library);
    if ((library->handle = dlopen(library->path, RTLD_NOW | RTLD_LOCAL))) {
        *opened = library;
        return 0;
    }
    snprintf(detail, DETAIL_SIZE, "%s", dlerror());
    fd_close(&library->fd);
    free(library);
    return ENOEXEC;
}

/* A copy that only loads what the image needs, or else one that has its own data. -1 sets errno. */
static int changed_copy(struct bytes image, bool only_needs, const struct library *needs) {
    int fd = memfd_of_bytes("understudy-module", image.data, image.size);
    struct bytes copy = {fd < 0 ? NULL : memfd_map(fd, image.size), image.size};
    if (!copy.data) {
        fd_close(&fd);
        errno = ENOMEM;
        return -1;
    }
    if (only_needs)
        unique_keep_only_needs(copy);
    else
        unique_make_own(copy, needs ? needs->handle : NULL);
    munmap(copy.data, copy.size);
    return fd;
}

/* Its libraries cannot be loaded first if they call it, and then they bind to what it has. */
static int load_with_own_data(struct bytes image, struct library **opened, char *detail) {
    struct library *needs = NULL;
    int error = load(changed_copy(image, true, NULL), &needs, detail);
    *detail = '\0';
    if (!error || error == ENOEXEC)
        error = load(changed_copy(image, false, needs), opened, detail);
    if (needs)
        library_close(needs);
    return error;
}

int library_open(int fd, size_t size, struct library **opened, char *detail) {
    struct bytes image = {mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0), size};
    if (image.data == MAP_FAILED)
        return errno;
    struct library *library = NULL;
    int error = check_image(image, detail);
    if (!error)
        error = unique_any(image) ? load_with_own_data(image, &library, detail)
                                  : load(fcntl(fd, F_DUPFD_CLOEXEC, 0), &library, detail);
    munmap(image.data, size);
    if (library && !unique_constants_hold(library->handle, detail, DETAIL_SIZE)) {
        library_close(library);
        return ENOEXEC;
    }
    *opened = library;
    return error;
}

void library_close(struct library *library) {
    dlclose(library->handle);
    void *resident = dlopen(library->path, RTLD_NOW | RTLD_NOLOAD);
    if (resident) /* some libraries never unload, and then their path must stay theirs */
        dlclose(resident);
    else
        fd_close(&library->fd);
    free(library);
}

void *library_find(const struct library *library, const char *prefix, const char *name) {
    char symbol[UST_MAX_KERNEL_NAME + 32];
    snprintf(symbol, sizeof symbol, "%s%s", prefix, name);
    return dlsym(library->handle, symbol);
}

/* The loader makes part of a writable segment read-only again. */
static bool is_writable(const Dl_info *place, const void *data) {
    const Elf64_Ehdr *header = place->dli_fbase;
    const Elf64_Phdr *segments = (const Elf64_Phdr *)((const char *)header + header->e_phoff);
    uintptr_t at = (uintptr_t)data - (uintptr_t)header;
    bool writable = true;
    for (const Elf64_Phdr *each = segments; each < segments + header->e_phnum; each++)
        if (at - each->p_vaddr < each->p_memsz)
            writable &= each->p_type == PT_LOAD ? (each->p_flags & PF_W) != 0
                                                : each->p_type != PT_GNU_RELRO;
    return writable;
}

void *library_find_data(const struct library *library, const char *name, size_t *size) {
    void *data = dlsym(library->handle, name);
    struct link_map *own = NULL, *owner = NULL;
    const Elf64_Sym *symbol = NULL;
    Dl_info place;
    if (!data || dlinfo(library->handle, RTLD_DI_LINKMAP, (void *)&own) ||
        !dladdr1(data, &place, (void **)&owner, RTLD_DL_LINKMAP) || owner != own ||
        !dladdr1(data, &place, (void **)&symbol, RTLD_DL_SYMENT) || !symbol ||
        !is_writable(&place, data))
        return NULL;
    *size = symbol->st_size;
    return data;
}
