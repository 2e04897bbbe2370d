/* Which argument or variable each register points into. This only chooses what an access is held
 * to: a wrong guess cannot let a bad access through. */
#ifndef PTX_ORIGIN_H
#define PTX_ORIGIN_H

#include "ptx/flow.h"

struct origin {
    enum { ORIGIN_UNSET, ORIGIN_CONSTANT, ORIGIN_NUMBER, ORIGIN_ONE, ORIGIN_MANY } kind;
    const struct symbol
        *symbol;   /* with ORIGIN_ONE: a variable, or the parameter whose value it is */
    bool argument; /* the latter; with ORIGIN_MANY, each of them is a parameter */
    bool certain;  /* it is an address, and not just 64 bits wide */
    bool far;      /* an unknown 64-bit number went into it */
    bool loaded;   /* and that came from memory, unscaled, as an address could */
    bool built;    /* shifts went into it that could have made an address out of numbers */
};

/* Whether a kernel's parameter could be a pointer, and so has a range. */
bool has_range(const struct symbol *symbol);
/* By each register's id. */
const struct origin *find_origins(const struct flow *flow);

#endif
