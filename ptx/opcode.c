/* The instructions that can be guarded, after the PTX ISA 9.0. */
#include "ptx/opcode.h"

enum { ANY_SPACE = PTX_GLOBAL | PTX_SHARED | PTX_LOCAL | PTX_CONST | PTX_PARAM };
enum { ROW_BYTES = 16, MATRIX_ROWS = 8, MBARRIER_BYTES = 8, WARP = 32 };

struct decoding {
    struct arena *arena;
    const struct function *function;
    struct instruction *instruction;
};

/* A sum of products, as inline assembly makes of its constant operands. */
static bool read_offset(struct span span, int64_t *offset) {
    int64_t term = 1, factor;
    for (struct token *at = span.first; at < span.end;) {
        struct token *end = at + 1 + token_is(at, "-");
        if (end > span.end || !span_integer((struct span){at, end}, &factor) ||
            __builtin_mul_overflow(term, factor, &term))
            return false;
        if (!token_is(end, "*")) {
            if (__builtin_add_overflow(*offset, term, offset) || !token_among(end, "+ - ] "))
                return false;
            term = 1;
        }
        if (end == span.end)
            return *offset == (int32_t)*offset;
        at = end + !token_is(end, "-");
    }
    return false;
}

static bool read_address(struct span operand, struct access *access) {
    if (operand.end - operand.first < 3 || !token_is(operand.first, "[") ||
        !token_is(operand.end - 1, "]"))
        return false;
    struct span inside = {operand.first + 1, operand.end - 1};
    if (inside.first->kind == TOKEN_NAME) {
        access->base = inside.first++->symbol;
        if (!access->base || (access->base->kind != SYMBOL_VARIABLE &&
                              (access->base->kind != SYMBOL_REGISTER || access->base->bits < 32)))
            return false;
        if (inside.first == inside.end)
            return true;
        if (!token_among(inside.first, "+ - "))
            return false;
        inside.first += token_is(inside.first, "+");
    }
    return read_offset(inside, &access->offset);
}

static enum ptx_space space_of(const struct decoding *decoding) {
    struct span name = decoding->instruction->name;
    for (const struct token *token = name.first; token < name.end; token++)
        if (space_named(token))
            return space_named(token);
    return 0;
}

/* With no `space` the address is generic, and may lie in any of `model.spaces`. */
static struct access *add(const struct decoding *decoding, uint32_t operand, enum ptx_space space,
                          struct access model) {
    struct instruction *instruction = decoding->instruction;
    if (operand >= instruction->operand_count || (space && !(space & model.spaces)) ||
        !read_address(instruction->operands[operand], &model))
        return NULL;
    const struct symbol *variable =
        model.base && model.base->kind == SYMBOL_VARIABLE ? model.base : NULL;
    if (space == PTX_PARAM && (variable ? variable->parameter : !decoding->function->kernel))
        space = variable ? variable->space : PTX_LOCAL;
    model.generic = !space;
    model.spaces = space ? space : model.spaces;
    bool wide = model.generic || space == PTX_GLOBAL;
    if (variable ? !(variable->space & model.spaces) : wide && model.base && model.base->bits != 64)
        return NULL;
    struct access *access = ARENA_NEW(decoding->arena, struct access);
    *access = model;
    access->alignment = model.alignment ? model.alignment : model.size;
    access->next = instruction->accesses;
    return instruction->accesses = access;
}

static uint32_t element_bits(const struct instruction *instruction) {
    uint32_t bits = 0;
    for (const struct token *token = instruction->name.first; token < instruction->name.end;
         token++)
        bits = type_bits(token) ? type_bits(token) : bits;
    return bits;
}

/* Whether it has no modifier but a type, a space, a hint for the caches, or one of the words. */
static bool has_only(const struct instruction *instruction, const char *words) {
    for (const struct token *token = instruction->name.first + 1; token < instruction->name.end;
         token++) {
        bool hint = token->length > 5 && token->text[1] == 'L' && token->text[3] == ':';
        if (!hint && !type_bits(token) && !space_named(token) && !token_among(token, words))
            return false;
    }
    return true;
}

#define ORDERS ".weak .volatile .relaxed .acquire .release .acq_rel .cta .cluster .gpu .sys "

static bool decode_scalar(const struct decoding *decoding) {
    struct instruction *instruction = decoding->instruction;
    bool atomic = token_among(instruction->name.first, "atom red ");
    bool store = is_op(instruction, "st") || is_op(instruction, "red");
    const struct token *vector = modifier(instruction, ".v2 .v4 .v8 ");
    struct access model = {.spaces = atomic  ? PTX_GLOBAL | (vector ? 0 : PTX_SHARED)
                                     : store ? PTX_GLOBAL | PTX_SHARED | PTX_LOCAL | PTX_PARAM
                                             : ANY_SPACE,
                           .write = store || atomic,
                           .size = element_bits(instruction) / 8 *
                                   (vector ? (uint32_t)(vector->text[2] - '0') : 1)};
    /* The rest of a widened load is in the same page, since it is aligned. */
    model.alignment = model.size;
    if (instruction->used_bytes && !model.write)
        model.size = MIN(model.size, 32 - (uint32_t)__builtin_clz(instruction->used_bytes));
    bool watches = modifier(instruction, ".volatile .relaxed .acquire .mmio ");
    instruction->traits |= model.write || watches ? ORDERED : LOAD;
    if (!store && (atomic || watches) && space_of(decoding) != PTX_SHARED)
        instruction->traits |= WAITS;
    return model.size && (decoding->function->kernel || !modifier(instruction, ".param::entry ")) &&
           has_only(instruction,
                    ORDERS ".v2 .v4 .v8 .nc .ca .cg .cs .lu .cv .wb .wt .mmio .and .or "
                           ".xor .cas .exch .add .inc .dec .min .max .noftz ") &&
           add(decoding, !store, space_of(decoding), model);
}

static bool decode_matrix(const struct decoding *decoding) {
    const struct instruction *instruction = decoding->instruction;
    const struct token *count = modifier(instruction, ".x1 .x2 .x4 ");
    bool store = is_op(instruction, "stmatrix");
    return count && has_only(instruction, ".sync .aligned .m8n8 .x1 .x2 .x4 .trans ") &&
           add(decoding, !store, space_of(decoding),
               (struct access){.spaces = PTX_SHARED,
                               .write = store,
                               .whole_warp = true,
                               .size = ROW_BYTES,
                               .lanes = (uint32_t)(count->text[2] - '0') * MATRIX_ROWS % WARP});
}

#define SHAPES ".m16n16k16 .m8n32k16 .m32n8k16 .m16n16k8 .m8n8k4 .m8n8k32 .m8n8k128 "

static bool decode_wmma(const struct decoding *decoding) {
    struct instruction *instruction = decoding->instruction;
    if (modifier(instruction, ".mma "))
        return true;
    const struct token *shape = modifier(instruction, SHAPES);
    const struct token *matrix = modifier(instruction, ".a .b .c .d ");
    uint32_t bits = element_bits(instruction), sides[3] = {0};
    if (!shape || !matrix || !bits ||
        !has_only(instruction, SHAPES ".load .store .a .b .c .d .sync .aligned .row .col "))
        return false;
    for (uint32_t i = 2, side = 0; i < shape->length; i++) {
        if (shape->text[i] > '9')
            side++;
        else
            sides[side] = sides[side] * 10 + (uint32_t)(shape->text[i] - '0');
    }
    uint32_t height = sides[token_is(matrix, ".b") ? 2 : 0];
    uint32_t width = sides[token_is(matrix, ".a") ? 2 : 1];
    bool by_column = modifier(instruction, ".col "), store = modifier(instruction, ".store ");
    uint32_t rows = by_column ? width : height, row_size = (by_column ? height : width) * bits / 8;
    struct access model = {.spaces = PTX_GLOBAL | PTX_SHARED,
                           .write = store,
                           .whole_warp = true,
                           .size = rows * row_size,
                           .alignment = ROW_BYTES};
    if (instruction->operand_count > 2) {
        model.size = row_size;
        model.extent = EXTENT_ROWS;
        model.amount = instruction->operands[2];
        model.rows = rows - 1;
        model.element_bits = bits;
    }
    instruction->traits |= ORDERED;
    return model.size && add(decoding, !store, space_of(decoding), model);
}

static bool decode_mbarrier(const struct decoding *decoding) {
    struct instruction *instruction = decoding->instruction;
    if (modifier(instruction, ".pending_count "))
        return true;
    if (modifier(instruction, ".test_wait .try_wait "))
        instruction->traits |= SLEEPS;
    return has_only(instruction,
                    ORDERS ".init .inval .arrive .arrive_drop .expect_tx .complete_tx .noComplete "
                           ".test_wait .try_wait .parity .async .mbarrier .noinc ") &&
           add(decoding, instruction->operand_count && !token_is(instruction->operands->first, "["),
               space_of(decoding),
               (struct access){.spaces = PTX_SHARED, .write = true, .size = MBARRIER_BYTES});
}

static bool decode_copy(const struct decoding *decoding) {
    const struct instruction *instruction = decoding->instruction;
    if (modifier(instruction, ".mbarrier ") && !modifier(instruction, ".bulk "))
        return decode_mbarrier(decoding);
    if (!has_only(instruction, ".async .ca .cg .commit_group .wait_group .wait_all "))
        return false;
    if (modifier(instruction, ".commit_group .wait_group .wait_all "))
        return true;
    int64_t size, given;
    if (instruction->operand_count < 3 || !span_integer(instruction->operands[2], &size) ||
        (size != 4 && size != 8 && size != 16))
        return false;
    struct access from = {
        .spaces = PTX_GLOBAL, .size = (uint32_t)size, .alignment = (uint32_t)size};
    if (instruction->operand_count > 3) {
        const struct symbol *amount = plain_register(from.amount = instruction->operands[3]);
        bool literal = span_integer(from.amount, &given);
        bool policy = instruction->operand_count == 4 &&
                      modifier(instruction, ".L2::cache_hint ") &&
                      (literal || (amount && amount->bits == 64));
        if (!policy && !(literal && given == size))
            from.extent = token_is(from.amount.first, "!") || (amount && amount->bits == 1)
                              ? EXTENT_UNLESS
                              : EXTENT_PARTIAL;
    }
    return add(decoding, 1, PTX_GLOBAL, from) &&
           add(decoding, 0, PTX_SHARED,
               (struct access){.spaces = PTX_SHARED, .write = true, .size = (uint32_t)size});
}

static bool decode_barrier(const struct decoding *decoding) {
    struct instruction *instruction = decoding->instruction;
    if (modifier(instruction, ".warp "))
        return true;
    if (is_op(instruction, "bar") || modifier(instruction, ".aligned "))
        instruction->traits |= ALIGNED;
    if (modifier(instruction, ".cluster "))
        return true;
    instruction->traits |= BARRIER;
    uint32_t count = instruction->operand_count;
    return modifier(instruction, ".red ") ? count == 3 : count == 1 || count == 2;
}

static bool decode_conversion(const struct decoding *decoding) {
    return has_only(decoding->instruction, ".to ");
}

/* These never fault, except on a tensor map. */
static bool decode_hint(const struct decoding *decoding) {
    return !modifier(decoding->instruction, ".tensormap .tensormap::generic ");
}

static const struct {
    const char *names;
    unsigned traits;
    bool (*decode)(const struct decoding *);
} opcodes[] = {
    {"mov add fma mul setp mad shl cvt and selp sub shr or xor not neg min max abs div rem prmt "
     "bfe "
     "bfi lop3 shf ex2 lg2 rcp sqrt rsqrt sin cos tanh copysign testp set slct popc clz bfind fns "
     "brev bmsk szext cnot sad mul24 mad24 dp4a dp2a isspacep createpolicy vadd vsub vabsdiff vmin "
     "vmax vshl vshr vmad vset vadd2 vsub2 vavrg2 vabsdiff2 vmin2 vmax2 vset2 vadd4 vsub4 vavrg4 "
     "vabsdiff4 vmin4 vmax4 vset4 ",
     PURE, NULL},
    {"ld st atom red ldu ", 0, decode_scalar},
    {"cvta ", PURE, decode_conversion},
    {"bra brx ret exit trap brkpt ", ENDS_BLOCK, NULL},
    {"bar barrier ", ORDERED | COLLECTIVE, decode_barrier},
    {"shfl vote match redux elect activemask ", COLLECTIVE, NULL},
    {"mma movmatrix ", COLLECTIVE | ALIGNED, NULL},
    {"ldmatrix stmatrix ", ORDERED | COLLECTIVE | ALIGNED, decode_matrix},
    {"wmma ", COLLECTIVE | ALIGNED, decode_wmma},
    {"cp ", ORDERED, decode_copy},
    {"mbarrier ", ORDERED, decode_mbarrier},
    {"call membar griddepcontrol ", ORDERED, NULL},
    {"fence prefetch prefetchu ", ORDERED, decode_hint},
    {"nanosleep ", ORDERED | SLEEPS, NULL},
    {"addc subc madc pmevent ", 0, NULL},

};

/* Of the special registers, only those that never change. A carry flag is a hidden result. */
static bool is_steady(const struct instruction *instruction) {
    for (uint32_t i = 0; i < instruction->operand_count; i++)
        for (const struct token *token = instruction->operands[i].first;
             token < instruction->operands[i].end; token++)
            if (token->kind == TOKEN_NAME && !token->symbol &&
                !token_among(token,
                             "%tid %ntid %ctaid %nctaid %laneid %dynamic_smem_size WARP_SZ "))
                return false;
    return !modifier(instruction, ".cc ");
}

bool decode_instruction(struct arena *arena, const struct function *function,
                        struct instruction *instruction) {
    struct decoding decoding = {arena, function, instruction};
    for (size_t i = 0; i < COUNT_OF(opcodes); i++) {
        if (!token_among(instruction->name.first, opcodes[i].names))
            continue;
        instruction->traits = KNOWN | opcodes[i].traits;
        if (instruction->traits & PURE && !is_steady(instruction))
            instruction->traits &= ~(unsigned)PURE;
        return !opcodes[i].decode || opcodes[i].decode(&decoding);
    }
    return false;
}
