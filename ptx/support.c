/* The functions that guarded code calls, in PTX: the card's side of contract.h.
 * Labels begin with ust$, since a forward branch would find a module's variable of that name. */
#include "ptx/support.h"

#include "ptx/contract.h"
#include "ptx/emit.h"

#define AT(type, field, offset) _Static_assert(offsetof(struct type, field) == offset, #field)
AT(ptx_lane, looked, 8);
AT(ptx_launch, verdict, 8);
AT(ptx_launch, ticket, 16);
AT(ptx_launch, step_and_shared, 24);
AT(ptx_launch, own_count, 30);
AT(ptx_launch, further_count, 31);
AT(ptx_launch, ranges, 32);
AT(ptx_verdict, ticket, 8);
AT(ptx_verdict, site, 16);
AT(ptx_verdict, block, 24);
AT(ptx_verdict, thread, 36);
AT(ptx_verdict, address, 48);
AT(ptx_verdict, extent, 56);
AT(ptx_verdict, dynamic_shared, 64);
AT(ptx_verdict, text, 72);
AT(ptx_verdict, file, 200);
AT(ptx_verdict, running, 264);
_Static_assert(PTX_SHARED_BITS == 18, "as in ust$claim and SHARED_WINDOW");
_Static_assert(PTX_GLOBAL == 1 && PTX_SHARED == 2 && ROOM_TO_WRITE == 256, "as in ust$room");

/* Returns the verdict's address to the job's first offender, who has filled it in, and 0 to others.
 * One lane speaks for those that come together, so that a grid of offenders makes few atomics. */
static const char claim[] =
    ".func (.reg .b64 won) ust$claim(.reg .b32 launch, .reg .b32 site, .reg .b64 address,\n"
    "                                .reg .b64 extent) {\n"
    ".reg .b64 lane, ticket, old; .reg .b32 u, v; .reg .pred p;\n"
    "mov.u64 won, 0; activemask.b32 u; mov.u32 v, %lanemask_lt; and.b32 u, u, v;\n"
    "setp.ne.u32 p, u, 0; @p ret;\n"
    "ld.param::entry.u64 lane, [launch]; ld.param::entry.u64 ticket, [launch+16];\n"
    "ld.volatile.global.u64 old, [lane]; setp.eq.u64 p, old, ticket; @p ret;\n"
    "atom.global.exch.b64 old, [lane], ticket; setp.eq.u64 p, old, ticket; @p ret;\n"
    "ld.param::entry.u64 won, [launch+8];\n"
    "ld.param::entry.u32 u, [launch+24]; shr.u32 u, u, 18;\n"
    "st.global.v2.u32 [won+16], {site, u};\n"
    "mov.u32 u, %ctaid.x; mov.u32 v, %ctaid.y; st.global.v2.u32 [won+24], {u, v};\n"
    "mov.u32 u, %ctaid.z; mov.u32 v, %tid.x; st.global.v2.u32 [won+32], {u, v};\n"
    "mov.u32 u, %tid.y; mov.u32 v, %tid.z; st.global.v2.u32 [won+40], {u, v};\n"
    "st.global.u64 [won+48], address; st.global.u64 [won+56], extent;\n"
    "mov.u32 u, %dynamic_smem_size; st.global.u32 [won+64], u;\n"
    "st.global.u64 [won+8], ticket; ret; }\n"
    ".func ust$report(.reg .b32 launch, .reg .b32 site, .reg .b64 address, .reg .b64 extent) {\n"
    ".reg .b64 won; call (won), ust$claim, (launch, site, address, extent); exit; }\n";

/* Whether the job has a verdict or is to stop. The host's word is across the bus, so only one
 * thread in the stream reads it, every 50 us. Its registers add to the caller's, so it calls
 * nothing. */
static const char poll[] =
    ".func (.reg .b32 ends) ust$poll(.reg .b32 launch) {\n"
    ".reg .b64 at, word; .reg .b32 now, then; .reg .pred p;\n"
    "ld.param::entry.u64 at, [launch]; ld.volatile.global.u64 word, [at];\n"
    "ld.volatile.global.u32 then, [at+8]; mov.u32 now, %globaltimer_lo;\n"
    "sub.u32 then, now, then; add.u32 then, then, 50000; setp.lt.u32 p, then, 100000;\n"
    "@p bra ust$_judge; atom.global.exch.b32 then, [at+8], now;\n"
    "sub.u32 then, now, then; add.u32 then, then, 50000; setp.lt.u32 p, then, 100000;\n"
    "ld.param::entry.u64 at, [launch+16]; setp.eq.or.u64 p, word, at, p; @p bra ust$_judge;\n"
    "mov.u64 word, at; ld.param::entry.u64 at, [launch+8];\n"
    "st.volatile.global.u64 [at+264], word; ld.volatile.global.u64 word, [at];\n"
    "ust$_judge: ld.param::entry.u64 at, [launch+16]; setp.eq.u64 p, word, at;\n"
    "selp.b32 ends, 1, 0, p; ret; }\n";

#define TRY_RANGE                                                                      \
    "setp.ge.u64 p, at, base; setp.lt.and.u64 p, at, end, p; sub.u64 room, end, at;\n" \
    "setp.ge.and.u64 p, room, size, p; @p ret;\n"

/* How many bytes from a generic address the launch may read or write, if that is at least `size`;
 * else 0. A frame and a module's variable are a ptx_range, a space, and for a frame the next. */
#define ROOM                                                                                     \
    ".func (.reg .b64 room) ust$room(.reg .b32 launch, .reg .b32 frames, .reg .b64 at,\n"        \
    "                                .reg .b64 size, .reg .b32 how) {\n"                         \
    ".reg .b64 base, end; .reg .b32 pick, item, count, u, v; .reg .pred p;\n"                    \
    "shr.u32 pick, how, 5; and.b32 pick, pick, 8;\n"                                             \
    "and.b32 u, how, 1; setp.eq.u32 p, u, 0; @p bra ust$_shared;\n"                              \
    "ld.param::entry.u8 count, [launch+31]; setp.eq.u32 p, count, 0; @p bra ust$_own;\n"         \
    "ld.param::entry.u8 u, [launch+30]; mad.lo.u32 item, u, 24, launch;\n"                       \
    "ust$_halve: .pragma \"nounroll\"; shr.u32 u, count, 1; mad.lo.u32 v, u, 24, item;\n"        \
    "ld.param::entry.u64 base, [v+32]; setp.le.u64 p, base, at; selp.b32 item, v, item, p;\n"    \
    "sub.u32 count, count, u; setp.gt.u32 p, count, 1; @p bra ust$_halve;\n"                     \
    "ld.param::entry.u64 base, [item+32]; add.u32 u, item, pick;\n"                              \
    "ld.param::entry.u64 end, [u+40];\n" TRY_RANGE                                               \
    "ust$_own: ld.param::entry.u8 u, [launch+30]; mad.lo.u32 item, u, 24, launch;\n"             \
    "ust$_next_own: .pragma \"nounroll\"; setp.eq.u32 p, item, launch; @p bra ust$_shared;\n"    \
    "sub.u32 item, item, 24; ld.param::entry.u64 base, [item+32]; add.u32 u, item, pick;\n"      \
    "ld.param::entry.u64 end, [u+40];\n" TRY_RANGE "bra ust$_next_own;\n"                        \
    "ust$_shared: and.b32 u, how, 2; setp.eq.u32 p, u, 0; mov.u32 item, frames; @p bra "         \
    "ust$_frame;\n" SHARED_WINDOW(                                                               \
        "launch", "u",                                                                           \
        "v") "\n"                                                                                \
             "cvt.u64.u32 base, u; cvta.shared.u64 base, base; cvt.u64.u32 end, v;\n"            \
             "add.u64 end, end, base;\n" TRY_RANGE                                               \
             "ust$_frame: setp.eq.u32 p, item, -1; @p bra ust$_variable;\n"                      \
             "ld.local.u64 base, [item]; add.u32 u, item, pick; ld.local.u64 end, [u+8];\n"      \
             "ld.local.v2.u32 {u, item}, [item+24]; and.b32 u, u, how; setp.eq.u32 p, u, 0;\n"   \
             "@p bra ust$_frame;\n" TRY_RANGE "bra ust$_frame;\n"                                \
             "ust$_variable: add.u32 item, item, 1; mov.u64 room, ust$variables;\n"              \
             "mad.wide.u32 room, item, 32, room; ld.global.u32 u, [room+24]; setp.eq.u32 p, u, " \
             "0;\n"                                                                              \
             "@p bra ust$_none; ld.global.u64 base, [room]; mad.wide.u32 room, pick, 1, room;\n" \
             "ld.global.u64 end, [room+8]; and.b32 u, u, how; setp.eq.u32 p, u, 0;\n"            \
             "@p bra ust$_variable;\n" TRY_RANGE "bra ust$_variable;\n"                          \
             "ust$_none: mov.u64 room, 0; ret; }\n"

/* A string's length, as far as it may be read, and whether it has its zero there. */
static const char length[] =
    ".func (.reg .b64 length) ust$length(.reg .b64 text, .reg .b64 room) {\n"
    ".reg .b64 at; .reg .b32 c; .reg .pred p; mov.u64 length, 0;\n"
    "ust$_next: setp.eq.u64 p, length, room; @p ret; add.u64 at, text, length; ld.u8 c, [at];\n"
    "setp.eq.u32 p, c, 0; @p ret; add.u64 length, length, 1; bra ust$_next; }\n";

static const char assertion[] =
    ".func ust$copy(.reg .b32 launch, .reg .b32 frames, .reg .b64 to, .reg .b64 from,\n"
    "               .reg .b64 most, .reg .b32 keep_end) {\n"
    ".reg .b64 n, cut, at, into; .reg .b32 c; .reg .pred p;\n"
    "call (n), ust$room, (launch, frames, from, 1, 31); min.u64 n, n, 4096;\n"
    "call (n), ust$length, (from, n); min.u64 cut, n, most; sub.u64 n, n, cut;\n"
    "setp.ne.u32 p, keep_end, 0; selp.b64 n, n, 0, p; add.u64 at, from, n; mov.u64 into, to;\n"
    "ust$_next: setp.eq.u64 p, cut, 0; @p bra ust$_end; ld.u8 c, [at]; st.global.u8 [into], c;\n"
    "add.u64 at, at, 1; add.u64 into, into, 1; sub.u64 cut, cut, 1; bra ust$_next;\n"
    "ust$_end: st.global.u8 [into], 0; ret; }\n"
    ".func ust$assert(.param .b64 text, .param .b64 file, .param .b32 line, .param .b64 function,\n"
    "    .param .b64 width, .reg .b32 launch, .reg .b32 frames, .reg .b32 site) {\n"
    ".reg .b64 won, to, from; .reg .pred p; ld.param.u32 from, [line];\n"
    "call (won), ust$claim, (launch, site, from, 0); setp.eq.u64 p, won, 0; @p exit;\n"
    "ld.param.u64 from, [text]; add.u64 to, won, 72;\n"
    "call ust$copy, (launch, frames, to, from, 127, 0);\n"
    "ld.param.u64 from, [file]; add.u64 to, won, 200;\n"
    "call ust$copy, (launch, frames, to, from, 63, 1); exit; }\n";

/* Checks the format, each value that it asks for, and each string, and then calls vprintf. */
static const char print[] =
    ".func ust$string(.reg .b32 launch, .reg .b32 frames, .reg .b32 site, .reg .b64 text) {\n"
    ".reg .b64 room, n; .reg .pred p; call (room), ust$room, (launch, frames, text, 1, 31);\n"
    "call (n), ust$length, (text, room); setp.ne.u64 p, n, room; @p ret;\n"
    "add.u64 n, n, text; call ust$report, (launch, site, n, 0); exit; }\n"
    ".func (.param .b32 result) ust$print(.param .b64 format, .param .b64 values,\n"
    "    .reg .b32 launch, .reg .b32 frames, .reg .b32 site) {\n"
    ".reg .b64 at, value, size, x; .reg .b32 c, d; .reg .pred p;\n"
    "ld.param.u64 at, [format]; ld.param.u64 value, [values];\n"
    "setp.eq.u64 p, at, 0; @p bra ust$_print; call ust$string, (launch, frames, site, at);\n"
    "ust$_text: ld.u8 c, [at]; add.u64 at, at, 1; setp.eq.u32 p, c, 0; @p bra ust$_print;\n"
    "setp.ne.u32 p, c, 37; @p bra ust$_text;\n" /* % */
    "ust$_field: mov.u64 size, 4;\n"
    "ust$_flag: ld.u8 c, [at]; add.u64 at, at, 1; setp.eq.u32 p, c, 0; @p bra ust$_print;\n"
    "setp.eq.u32 p, c, 37; @p bra ust$_text; setp.eq.u32 p, c, 42; @p bra ust$_value;\n" /* % * */
    "setp.lt.u32 p, c, 65; setp.eq.or.u32 p, c, 104, p; @p bra ust$_flag;\n" /* digits, h */
    "or.b32 d, c, 32; sub.u32 d, d, 97; shl.b32 d, 1, d;\n"
    "and.b32 d, d, 0x20caa71; setp.ne.u32 p, d, 0; selp.b64 size, 8, size, p;\n" /* aefgjlnpstz */
    "and.b32 d, d, 0x2080a00; setp.ne.u32 p, d, 0; @p bra ust$_flag;\n"          /* jltz */
    "ust$_value: sub.u64 x, size, 1; add.u64 value, value, x; not.b64 x, x; and.b64 value, value, "
    "x;\n"
    "call (x), ust$room, (launch, frames, value, size, 31); setp.ne.u64 p, x, 0; @p bra "
    "ust$_held;\n"
    "call ust$report, (launch, site, value, 0); exit;\n"
    "ust$_held: setp.ne.u32 p, c, 115; @p bra ust$_taken; ld.u64 x, [value];\n" /* s */
    "setp.eq.u64 p, x, 0; @p bra ust$_taken; call ust$string, (launch, frames, site, x);\n"
    "ust$_taken: add.u64 value, value, size; setp.eq.u32 p, c, 42; @p bra ust$_field; bra "
    "ust$_text;\n"
    "ust$_print: ld.param.u64 at, [format]; ld.param.u64 value, [values];\n"
    "{ .param .b64 first; .param .b64 second; .param .b32 count;\n"
    "st.param.b64 [first], at; st.param.b64 [second], value;\n"
    "call (count), vprintf, (first, second); ld.param.b32 c, [count]; }\n"
    "st.param.b32 [result], c; ret; }\n";

/* A barrier with a count, where the waiting can be stopped. Its word has the number of times that
 * it has opened above the number of threads that have come. A count of 0 is the whole block. */
static const char barrier[] =
    ".shared .align 16 .b32 ust$barriers[16];\n"
    ".func ust$clear_barriers() { .reg .b32 z; mov.b32 z, 0;\n"
    "st.shared.v4.b32 [ust$barriers], {z, z, z, z}; st.shared.v4.b32 [ust$barriers+16], {z, z, z, "
    "z};\n"
    "st.shared.v4.b32 [ust$barriers+32], {z, z, z, z};\n"
    "st.shared.v4.b32 [ust$barriers+48], {z, z, z, z}; ret; }\n"
    ".func ust$barrier(.reg .b32 launch, .reg .b32 site, .reg .b32 id, .reg .b32 count,\n"
    "                  .reg .b32 waits) {\n"
    ".reg .b32 word, all, old, u, v; .reg .pred p;\n"
    "membar.cta; setp.eq.u32 p, 0, 0; vote.sync.ballot.b32 u, p, -1; mov.u32 v, %lanemask_lt;\n"
    "and.b32 u, u, v; setp.ne.u32 p, u, 0; @p bra ust$_pass;\n"
    "mov.u32 all, %ntid.x; mov.u32 u, %ntid.y; mul.lo.u32 all, all, u; mov.u32 u, %ntid.z;\n"
    "mul.lo.u32 all, all, u; setp.eq.u32 p, count, 0; selp.b32 all, all, count, p;\n"
    "and.b32 u, id, 15; mov.u32 word, ust$barriers; mad.lo.u32 word, u, 4, word; membar.cta;\n"
    "ust$_come: ld.volatile.shared.u32 old, [word]; add.u32 u, old, 32; and.b32 v, u, 0xffff;\n"
    "setp.ge.u32 p, v, all; @p or.b32 u, u, 0xffff; @p add.u32 u, u, 1;\n"
    "atom.shared.cas.b32 u, [word], old, u; setp.ne.u32 p, u, old; @p bra ust$_come;\n"
    "setp.eq.u32 p, waits, 0; @p bra ust$_pass; mov.u32 v, 0;\n"
    "ust$_wait: ld.volatile.shared.u32 u, [word]; xor.b32 u, u, old; setp.gt.u32 p, u, 0xffff;\n"
    "@p bra ust$_open; add.u32 v, v, 0x2000000; setp.ne.u32 p, v, 0; @p bra ust$_wait;\n"
    "call (u), ust$poll, (launch); setp.eq.u32 p, u, 0; @p bra ust$_wait;\n"
    "call ust$report, (launch, site, 0, 0); exit;\n"
    "ust$_open: membar.cta;\n"
    "ust$_pass: bar.warp.sync -1; membar.cta; ret; }\n";

static void list_variables(const struct output *output, struct vector *text) {
    struct vector rows = {0};
    size_t count = 1;
    for (const struct symbol *variable = output->survey->module->variables; variable;
         variable = variable->next) {
        if (variable->external || !variable->size || !(variable->space & (PTX_GLOBAL | PTX_CONST)))
            continue;
        const struct token *name = variable->name;
        unsigned long long size = variable->size;
        vector_format(output->arena, &rows,
                      "generic(%.*s), generic(%.*s)+%llu, generic(%.*s)+%llu, %d,\n",
                      SPELLING(name), SPELLING(name), size, SPELLING(name),
                      variable->space == PTX_GLOBAL ? size : 0, variable->space);
        count++;
    }
    vector_format(output->arena, text,
                  ".global .align 32 .u64 ust$variables[%zu] = {\n%s0, 0, 0, 0};\n", 4 * count,
                  rows.size ? rows.bytes : "");
}

void emit_support(const struct output *output, struct vector *text) {
    vector_format(output->arena, text, "\n.extern .shared .align %u .b8 ust$dynamic[];\n",
                  output->survey->dynamic_alignment);
    list_variables(output, text);
    vector_format(output->arena, text, ROOM "%s%s%s%s%s%s", claim, poll,
                  output->asserts || output->prints ? length : "", output->asserts ? assertion : "",
                  output->prints ? print : "", output->barriers ? barrier : "");
}
