/* The code of one check. */
#include "ptx/contract.h"
#include "ptx/emit.h"
#include "ptx/support.h"

enum { LARGEST_WINDOW = 1 << 30 };

static const char *space_name(unsigned space) {
    static const char *const names[] = {"global", "shared", "local", "const", "param"};
    return names[__builtin_ctz(space)];
}

void emit_address(struct emitter *emitter, const char *into, const struct symbol *variable,
                  bool generic) {
    emit(emitter, "mov.u64 %s, %s;", into, symbol_name(emitter->arena, variable));
    if (generic)
        emit(emitter, "cvta.%s.u64 %s, %s;", space_name(variable->space), into, into);
}

const char *emit_base(struct emitter *emitter, const struct access *access) {
    if (access->base && access->base->kind == SYMBOL_REGISTER)
        return symbol_name(emitter->arena, access->base);
    const char *address = temporary(emitter, 64);
    if (access->base)
        emit_address(emitter, address, access->base, access->generic);
    else
        emit(emitter, "mov.u64 %s, 0;", address);
    return address;
}

static bool is_wide(const struct check *check) {
    return check->first.access->generic || check->first.access->spaces == PTX_GLOBAL;
}

static uint64_t size_of(const struct check *check) {
    return check->write && check->object->space & (PTX_CONST | PTX_PARAM) ? 0 : check->object->size;
}

/* Puts the start of the object in #b, and unless it is an argument its size in #v. */
static void load_object(struct emitter *emitter, const struct check *check) {
    if (check->bound == PTX_BOUND_SHARED) {
        emit(emitter, SHARED_WINDOW("#launch", "#y", "#v") " cvt.u64.u32 #b, #y;");
        if (check->first.access->generic)
            emit(emitter, "cvta.shared.u64 #b, #b;");
        return;
    }
    if (check->bound == PTX_BOUND_ANY) { /* one of the kernel's parameters */
        struct span first = emitter->function->parameters;
        while (first.first < first.end && first.first->kind != TOKEN_NAME)
            first.first++;
        emit(emitter, "mov.u64 #b, %s; cvt.u32.u64 #v, #b; sub.u32 #v, #launch, #v;",
             first.first < first.end ? FORMAT(emitter, "%.*s", SPELLING(first.first))
                                     : "ust$launch");
        return;
    }
    emit_address(emitter, "#b", check->object, check->first.access->generic);
    if (check->bound == PTX_BOUND_DYNAMIC)
        emit(emitter, "mov.u32 #v, %%dynamic_smem_size;");
    else
        emit(emitter, "mov.u32 #v, %u;", (unsigned)MIN(size_of(check), LARGEST_WINDOW));
}

static void load_range(struct emitter *emitter, const struct check *check, const char *from,
                       size_t index) {
    size_t range = offsetof(struct ptx_launch, ranges) + index * sizeof(struct ptx_range);
    size_t end =
        check->write ? offsetof(struct ptx_range, write_end) : offsetof(struct ptx_range, read_end);
    emit(emitter, "ld.param.u64 #b, [%s+%zu]; ld.param.u64 #e, [%s+%zu];", from, range, from,
         range + end);
}

/* Against #b and #e. It is signed, and all the arithmetic is on the side of the bounds, which are
 * the same for every thread and too small to overflow. */
static void compare(struct emitter *emitter, const struct check *check, const char *address,
                    const char *extent) {
    emit(emitter, "sub.s64 #b, #b, %lld; sub.s64 #e, #e, %lld;", (long long)check->low,
         (long long)check->high);
    if (extent)
        emit(emitter, "sub.s64 #e, #e, %s;", extent);
    emit(emitter, "setp.ge.s64 #ok, %s, #b; setp.le.and.s64 #ok, %s, #e, #ok;", address, address);
}

static void test_wide(struct emitter *emitter, const struct check *check, const char *address,
                      const char *extent) {
    if (check->bound == PTX_BOUND_ARGUMENT) {
        uint64_t before = emitter->pointers & ((UINT64_C(1) << check->object->position) - 1);
        load_range(emitter, check, "ust$launch", (size_t)__builtin_popcountll(before));
    } else {
        load_object(emitter, check);
        if (check->bound == PTX_BOUND_VARIABLE)
            emit(emitter, "add.s64 #e, #b, %lld;", (long long)size_of(check));
        else
            emit(emitter, "cvt.u64.u32 #e, #v; add.s64 #e, #e, #b;");
    }
    compare(emitter, check, address, extent);
}

/* Written out in place: the registers of a call that comes back would add to the kernel's. */
static void test_each_argument(struct emitter *emitter, const struct check *check,
                               const char *address, const char *extent) {
    uint32_t label = emitter->labels++;
    emit(emitter, "add.u32 #y, #launch, %zu;",
         (size_t)__builtin_popcountll(emitter->pointers) * sizeof(struct ptx_range));
    emit(emitter, "ust$h%u: .pragma \"nounroll\"; sub.u32 #y, #y, %zu;", label,
         sizeof(struct ptx_range));
    load_range(emitter, check, "#y", 0);
    compare(emitter, check, address, extent);
    emit(emitter, "setp.ne.and.u32 #q, #y, #launch, !#ok; @#q bra ust$h%u;", label);
}

/* The card takes only the low 32 bits of such an address. It leaves the offset in #y. */
static void test_narrow(struct emitter *emitter, const struct check *check, const char *extent) {
    load_object(emitter, check);
    emit(emitter, "sub.s32 #v, #v, %d;", (int)(check->high - check->low));
    if (extent)
        emit(emitter, "min.u64 #e, %s, %d; cvt.u32.u64 #y, #e; sub.s32 #v, #v, #y;", extent,
             LARGEST_WINDOW);
    emit(emitter, "cvt.u32.u64 #y, #b; sub.s32 #y, #u, #y; add.s32 #y, #y, %d;", (int)check->low);
    emit(emitter, "setp.ge.s32 #ok, #v, 0; setp.le.and.u32 #ok, #y, #v, #ok;");
}

/* It leaves the generic address of the first byte in #a. */
static void test_by_search(struct emitter *emitter, const struct check *check, const char *address,
                           const char *extent) {
    unsigned spaces = check->may_stray ? PTX_GLOBAL : check->first.access->spaces;
    if (is_wide(check))
        emit(emitter, "add.s64 #a, %s, %lld;", address, (long long)check->low);
    else
        emit(emitter, "add.s32 #y, #u, %d; cvt.u64.u32 #a, #y; cvta.%s.u64 #a, #a;",
             (int)check->low, space_name(spaces));
    emit(emitter, "add.s64 #e, %s, %lld;", extent ? extent : "0",
         (long long)(check->high - check->low));
    emit(emitter, "call (#e), ust$room, (#launch, #frames, #a, #e, %u); setp.ne.u64 #ok, #e, 0;",
         spaces | (check->write ? ROOM_TO_WRITE : 0));
}

static void load_low_bits(struct emitter *emitter, const struct check *check, const char *address) {
    const struct symbol *base = check->first.access->base;
    bool narrow = base && base->kind == SYMBOL_REGISTER && base->bits == 32;
    emit(emitter, "%s #u, %s;", narrow ? "mov.b32" : "cvt.u32.u64", address);
}

static void test_alignment(struct emitter *emitter, const struct check *check) {
    uint32_t mask = check->alignment - 1;
    if (mask)
        emit(emitter, "and.b32 #v, #u, %u; setp.eq.and.u32 #ok, #v, %u, #ok;", mask,
             (uint32_t)-check->anchor & mask);
}

static bool is_searched(const struct check *check) {
    return check->bound == PTX_BOUND_ANY && check->first.access->spaces != PTX_PARAM;
}

void emit_test(struct emitter *emitter, const struct check *check, const char *address,
               const char *extent) {
    load_low_bits(emitter, check, address);
    if (is_searched(check))
        test_by_search(emitter, check, address, extent);
    else if (check->bound == PTX_BOUND_ARGUMENTS)
        test_each_argument(emitter, check, address, extent);
    else if (is_wide(check))
        test_wide(emitter, check, address, extent);
    else
        test_narrow(emitter, check, extent);
    test_alignment(emitter, check);
}

const char *emit_rows(struct emitter *emitter, const struct access *access, const char *stride) {
    const char *extent = temporary(emitter, 64);
    emit(emitter, "mov.b32 #v, %s; mul.wide.u32 %s, #v, %u; shr.u64 %s, %s, 3;", stride, extent,
         access->rows * access->element_bits, extent, extent);
    emit(emitter, "mul.lo.u32 #v, #v, %u; and.b32 #v, #v, %u; setp.eq.u32 #on, #v, 0;",
         access->element_bits, 8 * access->alignment - 1);
    return extent;
}

static void add_sites(struct emitter *emitter, struct check *check) {
    const struct symbol *object = check->object;
    bool named = object && check->bound != PTX_BOUND_ARGUMENT;
    struct ptx_site site = {.limit = named ? object->size : 0,
                            .variable = named ? output_string(emitter->output, object->name->text,
                                                              MIN(object->name->length, 200))
                                              : 0,
                            .bound = (uint8_t)check->bound,
                            .spaces =
                                (uint8_t)(named ? object->space : check->first.access->spaces),
                            .argument = (uint8_t)(object && !named ? object->position : 0)};
    for (const struct member *member = check->first.next; member; member = member->next)
        site.followers++;
    for (const struct member *member = &check->first; member;
         member = member->next, site.followers--) {
        site.kind = member->access->write ? PTX_SITE_WRITE : PTX_SITE_READ;
        site.offset = (uint32_t)(member->offset - check->low);
        site.size = member->access->extent == EXTENT_PARTIAL ? 0 : member->access->size;
        site.alignment = (uint8_t)member->access->alignment;
        uint32_t index = add_site(emitter, member->position, site);
        check->site = MIN(check->site, index);
    }
}

/* An access that is not made cannot be at fault. */
static void excuse(struct emitter *emitter, const struct check *check, const char *extent) {
    const struct access *access = check->first.access;
    const struct instruction *instruction = &emitter->function->code[check->first.position];
    if (access->extent == EXTENT_ROWS)
        emit(emitter, "and.pred #ok, #ok, #on;");
    if (access->extent == EXTENT_PARTIAL)
        emit(emitter, "setp.eq.or.u64 #ok, %s, 0, #ok;", extent);
    if (access->extent == EXTENT_UNLESS)
        emit(emitter, "or.pred #ok, #ok, %s;", spell(emitter->arena, access->amount));
    if (access->lanes)
        emit(emitter, "mov.u32 #v, %%laneid; setp.ge.or.u32 #ok, #v, %u, #ok;", access->lanes);
    if (instruction->guard)
        emit(emitter, "or.pred #ok, #ok, %s%s;", instruction->negated ? "" : "!",
             symbol_name(emitter->arena, instruction->guard->symbol));
}

void emit_check(struct emitter *emitter, struct check *check) {
    const struct access *access = check->first.access;
    if (check->site == NOWHERE)
        add_sites(emitter, check);
    const char *address = emit_base(emitter, access), *extent = NULL;
    if (access->extent == EXTENT_ROWS)
        extent = emit_rows(emitter, access, spell(emitter->arena, access->amount));
    if (access->extent == EXTENT_PARTIAL)
        emit(emitter, "min.u32 #v, %s, %u; cvt.u64.u32 %s, #v;",
             spell(emitter->arena, access->amount), access->size, extent = temporary(emitter, 64));
    emit_test(emitter, check, address, extent);
    excuse(emitter, check, extent);
    uint32_t label = emitter->labels++;
    emit(emitter, "@!#ok bra ust$c%u;", label);
    if (check->may_stray)
        emit(emitter, "ust$h%u:", label);

    emitter->to = &emitter->cold;
    emit(emitter, "ust$c%u:", label);
    if (check->may_stray) {
        (check->may_leave ? test_by_search : test_each_argument)(emitter, check, address, extent);
        test_alignment(emitter, check);
        emit(emitter, "%s@#ok bra ust$h%u;",
             access->extent == EXTENT_ROWS ? "and.pred #ok, #ok, #on; " : "", label);
    }
    if (check->bound == PTX_BOUND_ARGUMENT || check->bound == PTX_BOUND_ARGUMENTS) {
        emit(emitter, "add.s64 #a, %s, %lld;", address, (long long)check->low);
    } else if (!is_searched(check)) {
        emit(emitter, is_wide(check) ? "sub.s64 #a, %s, #b;" : "cvt.s64.s32 #a, %s;",
             is_wide(check) ? address : "#y");
    }
    emit_verdict(emitter, check->site, "#a", extent ? extent : "0");
    emitter->to = &emitter->hot;
}
