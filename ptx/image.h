/* A guarded image: the rewritten PTX and what is known about it, in one block without pointers. */
#ifndef PTX_IMAGE_H
#define PTX_IMAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Its last character changes with this layout, the contract or the code that is generated. */
#define PTX_IMAGE_MAGIC "USTPTXG5"
/* Room in a kernel's heading for ptx_image_fit. */
#define PTX_CAP_FORMAT ".maxnreg %3u"
enum { PTX_CAP_WIDTH = 12 };

enum ptx_space { PTX_GLOBAL = 1, PTX_SHARED = 2, PTX_LOCAL = 4, PTX_CONST = 8, PTX_PARAM = 16 };

enum ptx_site_kind {
    PTX_SITE_READ,
    PTX_SITE_WRITE,
    PTX_SITE_TRAP,
    PTX_SITE_ASSERT,
    PTX_SITE_JUMP, /* an indirect call or branch */
    PTX_SITE_WARP, /* an instruction that needs all 32 threads of a warp */
    PTX_SITE_POLL
};

/* What an access is held to. */
enum ptx_bound {
    PTX_BOUND_ANY,       /* whatever the launch may reach */
    PTX_BOUND_ARGUMENTS, /* any argument's buffer */
    PTX_BOUND_ARGUMENT,  /* `argument`'s buffer */
    PTX_BOUND_VARIABLE,  /* `limit` bytes */
    PTX_BOUND_DYNAMIC,   /* the dynamic shared memory */
    PTX_BOUND_SHARED,    /* all of the block's shared memory */
};

/* A place where a kernel can be ended. Accesses that share a check are neighbours, and a verdict
 * names the first of them. Strings are offsets for ptx_image_string. */
struct ptx_site {
    uint64_t limit;
    uint32_t file, line; /* 0 without line information */
    uint32_t variable;
    uint32_t offset, size; /* from the verdict's address */
    uint32_t followers;    /* how many of the next sites share its check */
    uint8_t kind, bound, spaces, alignment, argument;
};

enum ptx_kernel_flag {
    PTX_LOOPS = 1,
    PTX_WRITES_VARIABLES = 2, /* so a verdict may leave the module's own half updated */
};

struct ptx_kernel {
    uint64_t pointers; /* a bit for each parameter that has a range */
    uint32_t name;
    uint32_t refusal;     /* why it is not guarded, and is as it was; 0 if it is guarded */
    uint32_t launch_size; /* of the parameter that it gained */
    uint32_t fixed_shared;
    uint32_t cap;   /* where in the text its limit on registers goes */
    uint32_t flags; /* of a guarded kernel */
};

/* The sites follow the kernels, which are sorted by name. Then come the strings and the text. */
struct ptx_image {
    char magic[8];
    uint32_t kernel_count, site_count, strings_size, text_size;
    struct ptx_kernel kernels[];
};

/* NULL unless these bytes, aligned to 8, are a whole image of this release. */
const struct ptx_image *ptx_image_open(const void *bytes, size_t size);
/* The PTX for the driver, which ends with a zero. */
const char *ptx_image_text(const struct ptx_image *image);
const char *ptx_image_string(const struct ptx_image *image, uint32_t offset);
const struct ptx_site *ptx_image_sites(const struct ptx_image *image);
/* NULL if there is none. */
const struct ptx_kernel *ptx_image_find(const struct ptx_image *image, const char *name);

/* Limits a guarded kernel's registers so that a block of `threads` can be launched. `text` is a
 * copy of the image's. For a kernel whose guards cost it a block size that the original has. */
void ptx_image_fit(char *text, const struct ptx_kernel *kernel, uint32_t threads);

#endif
