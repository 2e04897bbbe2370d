/* What the parts of the `cuda` backend share. */
#ifndef GPU_BACKEND_CUDA_CONTEXT_H
#define GPU_BACKEND_CUDA_CONTEXT_H

#include "gpu/backend/appendix.h"
#include "gpu/backend/backend.h"
#include "gpu/backend/cuda_driver.h"

struct backend {
    struct driver cu;
    uint32_t cards;
    bool under_mps;
    bool from_hopper_on; /* it has clusters, tensor maps and programmatic launches */
    CUdevice device;
    CUcontext context;
    CUmemoryPool pool;
    CUmemLocation location;
};

struct cuda_module {
    CUmodule loaded;
    struct cuda_names *names;
    bool may_count_clusters;
    struct guarded_module *guarded; /* or NULL */
};

ust_status cuda_status_of(int error);
uint32_t cuda_attribute(const struct backend *backend, CUdevice_attribute which);

/* `image` ends with a zero, after `size` bytes. */
int cuda_image_load(const struct driver *cu, const char *image, size_t size, CUmodule *loaded,
                    char *detail);
int cuda_module_load(struct backend *backend, int fd, size_t size, void **made, char *detail);
void cuda_module_unload(struct backend *backend, void *module);
int cuda_kernel_find(struct backend *backend, void *in, const char *name,
                     struct backend_kernel *kernel);
int cuda_variable_find(struct backend *backend, void *in, const char *name, struct span *span);
void cuda_compile(const struct compilation *compilation);
/* To PTX with line information. Returns the path of the toolkit's ptxas, for free(), or NULL. */
char *cuda_compile_ptx(const struct compilation *compilation);

/* cuda_assemble.c */
enum { LARGEST_BLOCK = 1024 };
/* Cubins, for free(). Either may be empty. */
struct assembly {
    struct bytes guarded, original;
};
/* Limits the registers in `image` where guards cost a kernel a block size. */
struct assembly cuda_assemble(const char *ptxas, struct ptx_image *image, const char *original,
                              const struct compilation *compilation);
/* Loads that appendix of `image`, or else the text. */
int cuda_load_assembled(const struct driver *cu, struct bytes image, enum appendix kind,
                        const char *text, CUmodule *loaded, char *detail);

/* cuda_names.c */
/* Sets the module's `names`. Returns false without memory. */
bool cuda_names_keep(struct cuda_module *module, struct bytes image);
void cuda_names_free(struct cuda_names *names);
/* `*name` becomes the function's symbol. `*why` is set only if there is none, or several. */
CUresult cuda_names_find(const struct driver *cu, const struct cuda_module *module,
                         const char **name, CUfunction *function, const char **why);

/* cuda_launch.c */
enum { MOST_ATTRIBUTES = 3 };
/* Those that a graph's node has too. Returns their number. */
uint32_t cuda_attributes_of(const struct backend_launch *launch, CUlaunchAttribute *attributes);
int cuda_launch(struct backend *backend, struct backend_stream *stream,
                const struct backend_launch *launch);
int cuda_count_resident(struct backend *backend, const struct backend_launch *launch,
                        uint64_t *blocks);
int cuda_encode_map(struct backend *backend, const ust_tensor_map *map, uint64_t address,
                    void *into);

/* cuda_guard.c */
void cuda_guard_kernel(const struct guarded_module *module, const char *name,
                       struct backend_kernel *kernel);
void cuda_guard_free(struct guarded_module *module);
/* The launch's parameters for the driver. A guarded one's last is written to `last`. */
void **cuda_parameters(const struct backend_launch *launch, struct ptx_launch *last);

extern const struct event_ops cuda_events;
extern const struct graph_ops cuda_graphs;
extern const struct guard_ops cuda_guards;

#endif
