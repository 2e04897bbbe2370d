/* Rewrites PTX so that its kernels check each access before they make it. See docs/ptx-rewriter.md.
 * Any thread may call; nothing is kept between calls. */
#ifndef PTX_REWRITE_H
#define PTX_REWRITE_H

#include "ptx/image.h"

enum { PTX_MAX_TEXT = 64 << 20, PTX_REASON_SIZE = 200 };

/* Returns an image of `*image_size` bytes, for free(), even if none of its kernels can be guarded.
 * For text that is not PTX, or is beyond a limit, it returns NULL and says why in `reason`. */
struct ptx_image *ptx_rewrite(const char *text, size_t size, size_t *image_size,
                              char reason[PTX_REASON_SIZE]);

/* The PTX in a module, which may be a fatbin or that text itself: from a fatbin, the newest that a
 * card of `capability` (90 for 9.0) can run. Returns `*text_size` bytes and a zero, for free(), or
 * NULL and why. */
char *ptx_extract(const void *module, size_t size, unsigned capability, size_t *text_size,
                  char reason[PTX_REASON_SIZE]);

#endif
