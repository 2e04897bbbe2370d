/* Arithmetic on intervals, as code. ptxas folds away whatever is constant. */
#include "ptx/interval.h"

const char *both_hold(struct emitter *emitter, const char *a, const char *b) {
    if (!a || !b || a == b)
        return a ? a : b;
    const char *result = temporary(emitter, 1);
    emit(emitter, "and.pred %s, %s, %s;", result, a, b);
    return result;
}

static const char *apply(struct emitter *emitter, const char *opcode, unsigned bits, const char *a,
                         const char *b) {
    const char *result = temporary(emitter, bits);
    emit(emitter, "%s%u %s, %s, %s;", opcode, bits, result, a, b);
    return result;
}

static void require(struct emitter *emitter, struct interval *interval, const char *comparison,
                    const char *a, const char *b) {
    const char *holds = temporary(emitter, 1);
    emit(emitter, "setp.%s %s, %s, %s;", comparison, holds, a, b);
    interval->valid = both_hold(emitter, interval->valid, holds);
}

static const char *resized(struct emitter *emitter, const char *value, unsigned from, unsigned to,
                           char sign) {
    if (from == to)
        return value;
    const char *result = temporary(emitter, to);
    emit(emitter, "cvt.%c%u.%c%u %s, %s;", sign, to, sign, from, result, value);
    return result;
}

struct interval interval_constant(struct emitter *emitter, int64_t value, unsigned bits) {
    struct interval result = {temporary(emitter, bits), .bits = bits, .is_literal = true,
                              .literal = (uint32_t)value};
    emit(emitter, "mov.b%u %s, %lld;", bits, result.low,
         bits == 64 ? (long long)value : (int32_t)value);
    return result;
}

static bool are_alike(struct interval a, struct interval b) {
    return a.low && b.low && a.bits == b.bits && a.bits >= 32;
}

struct interval interval_add(struct emitter *emitter, struct interval a, struct interval b) {
    if (!are_alike(a, b))
        return (struct interval){0};
    struct interval result = a.span ? a : b;
    result.low = apply(emitter, "add.s", a.bits, a.low, b.low);
    result.valid = both_hold(emitter, a.valid, b.valid);
    result.is_literal = a.is_literal && b.is_literal;
    result.literal = a.literal + b.literal;
    if (a.span && b.span) {
        result.span = apply(emitter, "add.s", 32, a.span, b.span);
        result.grain = apply(emitter, "or.b", 32, a.grain, b.grain);
        require(emitter, &result, "ge.s32", result.span, "0");
    }
    return result;
}

struct interval interval_multiply(struct emitter *emitter, struct interval a, struct interval b) {
    if (!are_alike(a, b) || (a.span && b.span))
        return (struct interval){0};
    if (b.span)
        return interval_multiply(emitter, b, a);
    struct interval result = {apply(emitter, "mul.lo.s", a.bits, a.low, b.low),
                              .valid = both_hold(emitter, a.valid, b.valid), .bits = a.bits};
    if (!a.span)
        return result;
    const char *factor = temporary(emitter, a.bits), *span = temporary(emitter, 64);
    emit(emitter, "abs.s%u %s, %s;", a.bits, factor, b.low);
    if (a.bits == 64)
        require(emitter, &result, "le.u64", factor, "0x7fffffff");
    factor = resized(emitter, factor, a.bits, 32, 'u');
    emit(emitter, "mul.wide.u32 %s, %s, %s;", span, a.span, factor);
    require(emitter, &result, "le.u64", span, "0x7fffffff");
    result.span = resized(emitter, span, 64, 32, 'u');
    result.grain = apply(emitter, "mul.lo.u", 32, a.grain, factor);
    emit(emitter, "setp.lt.s%u #q, %s, 0; @#q sub.s%u %s, %s, %s;", a.bits, b.low, a.bits,
         result.low, result.low, a.bits == 64 ? span : result.span);
    return result;
}

/* The last value, where the interval must not wrap on the way to it. */
static const char *last_of(struct emitter *emitter, struct interval *a, char sign) {
    const char *last =
        apply(emitter, "add.s", a->bits, a->low, resized(emitter, a->span, 32, a->bits, 'u'));
    require(emitter, a, FORMAT(emitter, "le.%c%u", sign, a->bits), a->low, last);
    return last;
}

struct interval interval_resize(struct emitter *emitter, struct interval a, unsigned bits,
                                bool is_signed) {
    if (!a.low || a.bits < 32 || bits < 32)
        return (struct interval){0};
    if (a.span && bits > a.bits)
        last_of(emitter, &a, is_signed ? 's' : 'u');
    a.low = resized(emitter, a.low, a.bits, bits, is_signed ? 's' : 'u');
    a.bits = bits;
    return a;
}

struct interval interval_shift_right(struct emitter *emitter, struct interval a, unsigned shift,
                                     bool is_signed) {
    if (!a.low || !a.span)
        return (struct interval){0};
    const char *opcode = is_signed ? "shr.s" : "shr.u", *by = FORMAT(emitter, "%u", shift);
    const char *last =
        apply(emitter, opcode, a.bits, last_of(emitter, &a, is_signed ? 's' : 'u'), by);
    a.low = apply(emitter, opcode, a.bits, a.low, by);
    a.span = resized(emitter, apply(emitter, "sub.s", a.bits, last, a.low), a.bits, 32, 'u');
    /* The grain keeps what it has above the bits that are shifted out. */
    const char *grain = temporary(emitter, 32);
    emit(emitter, "and.b32 %s, %s, %u; setp.eq.u32 #q, %s, 0;", grain, a.grain, (1U << shift) - 1,
         grain);
    emit(emitter, "shr.u32 %s, %s, %u; selp.b32 %s, %s, 1, #q;", grain, a.grain, shift, grain,
         grain);
    emit(emitter, "or.b32 %s, %s, %u;", grain, grain, 0x80000000U >> shift);
    a.grain = grain;
    return a;
}

struct interval interval_low_bits(struct emitter *emitter, const char *opcode, struct interval a,
                                  struct interval b) {
    if (!are_alike(a, b) || !a.span == !b.span)
        return (struct interval){0};
    if (b.span)
        return interval_low_bits(emitter, opcode, b, a);
    const char *lowest =
        apply(emitter, "and.b", 32, a.grain, apply(emitter, "sub.s", 32, "0", a.grain));
    a.valid = both_hold(emitter, a.valid, b.valid);
    require(emitter, &a, FORMAT(emitter, "lt.u%u", a.bits), b.low,
            resized(emitter, lowest, 32, a.bits, 'u'));
    a.low = apply(emitter, FORMAT(emitter, "%s.b", opcode), a.bits, a.low, b.low);
    return a;
}
