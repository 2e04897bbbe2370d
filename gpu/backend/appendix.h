/* What the compiler's process puts behind a `cuda` image for the workers. The driver takes an image
 * without its size, and so never sees it. */
#ifndef GPU_BACKEND_APPENDIX_H
#define GPU_BACKEND_APPENDIX_H

#include "gpu/backend/image.h"

enum appendix {
    APPENDIX_NONE,
    APPENDIX_NAMES,        /* pairs of an expression and its symbol, each with its zero */
    APPENDIX_GUARDED_CODE, /* a cubin of the rewritten PTX */
    APPENDIX_ORIGINAL_CODE
};

/* An empty one is left out. If it fails, the file is as it was. */
bool appendix_add(int fd, enum appendix kind, struct bytes bytes);
/* Empty if there is none. APPENDIX_NONE gives the image without any. */
struct bytes appendix_find(struct bytes image, enum appendix kind);

#endif
