/* Writes out one instruction. Most stay as they are; those that jump, call, end the context or
 * could wait for ever do not. */
#include "ptx/emit.h"

static void emit_branch_table(struct emitter *emitter, uint32_t position) {
    const struct block *block = emitter->flow->block_of[position];
    const char *index = spell(emitter->arena, emitter->function->code[position].operands[0]);
    uint32_t count = block->successor_count - block->falls_through, table = emitter->labels++;
    emit(emitter, "setp.lt.u32 #ok, %s, %u;", index, count);
    emit_demand(emitter, position, PTX_SITE_JUMP);
    emit(emitter, "ust$t%u: .branchtargets", table);
    for (uint32_t i = 0; i < count; i++)
        emit(emitter, "%s%c", label_of(emitter, block, block->successors[i]),
             i + 1 < count ? ',' : ';');
    emit(emitter, "brx.idx %s, ust$t%u;", index, table);
}

static const char *followed(struct emitter *emitter, struct span list) {
    return list.first == list.end ? "" : FORMAT(emitter, "%s, ", spell(emitter->arena, list));
}

/* A pointer is to the original of a function. It is swapped for one to the guarded copy. */
static void emit_target(struct emitter *emitter, uint32_t position, const struct call *call) {
    const struct survey *survey = emitter->output->survey;
    emit(emitter, "mov.u64 #x, 0;");
    for (size_t i = 0; i < survey->pointed_to_count; i++) {
        const struct token *name = survey->pointed_to[i]->symbol->name;
        if (survey->pointed_to[i]->signature == call->function->signature)
            emit(emitter,
                 "mov.u64 #a, %.*s; setp.eq.u64 #q, %s, #a; mov.u64 #a, ust$$%.*s; selp.b64 #x, "
                 "#a, #x, #q;",
                 SPELLING(name), spell(emitter->arena, call->callee), SPELLING(name));
    }
    emit(emitter, "setp.ne.u64 #ok, #x, 0;");
    emit_demand(emitter, position, PTX_SITE_JUMP);
}

static void emit_call(struct emitter *emitter, uint32_t position) {
    struct call call = read_call(&emitter->function->code[position]);
    const char *results = call.results.first == call.results.end
                              ? ""
                              : FORMAT(emitter, "(%s), ", spell(emitter->arena, call.results));
    const char *arguments = followed(emitter, call.arguments);
    if (call.assertion || call.print) {
        emitter->output->asserts |= call.assertion;
        emitter->output->prints |= call.print;
        struct ptx_site site = {.kind = call.print ? PTX_SITE_READ : PTX_SITE_ASSERT,
                                .spaces = PTX_GLOBAL,
                                .size = 1,
                                .alignment = 1};
        emit(emitter, "call %sust$%s, (%s#launch, #frames, %u);%s", results,
             call.print ? "print" : "assert", arguments, add_site(emitter, position, site),
             call.print ? "" : " exit;");
    } else if (call.indirect) {
        uint32_t label = emitter->labels++;
        emit_target(emitter, position, &call);
        emit(emitter, "ust$t%u: .callprototype %s _ (%s.reg .b32 _, .reg .b32 _);", label,
             *results ? FORMAT(emitter, "(%s)", spell(emitter->arena, call.function->results)) : "",
             followed(emitter, call.function->parameters));
        emit(emitter, "call %s#x, (%s#launch, #frames), ust$t%u;", results, arguments, label);
    } else {
        emit(emitter, "call %sust$$%s, (%s#launch, #frames);", results,
             spell(emitter->arena, call.callee), arguments);
    }
}

/* The card releases a barrier of the whole block when threads leave, but not one with a count. */
static void emit_barrier(struct emitter *emitter, uint32_t position) {
    const struct instruction *instruction = &emitter->function->code[position];
    emit(emitter, "call ust$barrier, (#launch, %u, %s, %s, %d);",
         add_site(emitter, position, (struct ptx_site){.kind = PTX_SITE_POLL}),
         spell(emitter->arena, instruction->operands[0]),
         spell(emitter->arena, instruction->operands[1]), !modifier(instruction, ".arrive "));
}

static void emit_replacement(struct emitter *emitter, uint32_t position) {
    const struct instruction *instruction = &emitter->function->code[position];
    uint32_t past = emitter->labels++;
    if (instruction->guard)
        emit(emitter, "@%s%s bra ust$h%u;", instruction->negated ? "" : "!",
             symbol_name(emitter->arena, instruction->guard->symbol), past);
    if (is_op(instruction, "call"))
        emit_call(emitter, position);
    else if (is_op(instruction, "brx"))
        emit_branch_table(emitter, position);
    else if (instruction->traits & BARRIER)
        emit_barrier(emitter, position);
    else
        emit_verdict(emitter, add_site(emitter, position, (struct ptx_site){.kind = PTX_SITE_TRAP}),
                     "0", "0");
    if (instruction->guard)
        emit(emitter, "ust$h%u:", past);
}

/* Marks the barriers that are the first after an mbarrier is set up. Returns whether the block ends
 * with such a barrier still to come. */
static bool mark_barriers(struct emitter *emitter, const struct block *block, bool due) {
    bool sets_up = emitter->function->review->sets_up_mbarrier;
    for (uint32_t i = block->first; i < block->end; i++) {
        const struct instruction *at = &emitter->function->code[i];
        due |= is_mbarrier_init(at) || (sets_up && is_op(at, "call"));
        /* Other warps may meet it at another instruction, where a poll costs little. */
        if (at->traits & BARRIER || (is_op(at, "barrier") && modifier(at, ".wait ")))
            emitter->polls_after[i] |= due || (sets_up && !block->loop);
        due &= !(at->traits & BARRIER) || at->guard || is_counted_barrier(at);
    }
    return due;
}

void find_barrier_polls(struct emitter *emitter) {
    const struct flow *flow = emitter->flow;
    emitter->polls_after = ARENA_ARRAY(emitter->arena, bool, emitter->function->length);
    if (!emitter->output->survey->sets_up_mbarrier)
        return;
    bool *reached = ARENA_ARRAY(emitter->arena, bool, flow->block_count);
    const struct block **open =
        ARENA_ARRAY(emitter->arena, const struct block *, 2 * (size_t)flow->block_count);
    size_t count = 0;
    reached[0] = !emitter->function->kernel; /* its caller may have set one up */
    for (uint32_t i = 0; i < flow->ordered_count; i++)
        open[count++] = flow->ordered[i];
    while (count) {
        const struct block *block = open[--count];
        bool due = mark_barriers(emitter, block, reached[block - flow->blocks]);
        for (uint32_t k = 0; k < block->successor_count && due; k++) {
            const struct block *next = block->successors[k];
            if (!reached[next - flow->blocks])
                open[count++] = next;
            reached[next - flow->blocks] = true;
        }
    }
}

void emit_instruction(struct emitter *emitter, uint32_t position) {
    const struct instruction *instruction = &emitter->function->code[position];
    const struct block *block = emitter->flow->block_of[position];
    if (!instruction->name.first)
        return;
    if (emitter->last_sum[position])
        note_product(emitter, position);
    if (token_among(instruction->name.first, "call brx trap brkpt ") ||
        is_counted_barrier(instruction)) {
        emit_replacement(emitter, position);
    } else {
        if (instruction->used_bytes)
            emit(emitter, ".pragma \"used_bytes_mask %u\";", instruction->used_bytes);
        struct span operands = {0};
        if (instruction->operand_count)
            operands = (struct span){instruction->name.end,
                                     instruction->operands[instruction->operand_count - 1].end};
        emit(emitter, "  %s%s %s;", guard_of(emitter, instruction),
             spell(emitter->arena, instruction->name),
             is_op(instruction, "bra") ? label_of(emitter, block, block->successors[0])
                                       : spell(emitter->arena, operands));
    }
    if (emitter->polls_after[position]) {
        const char *onward = FORMAT(emitter, "ust$h%u", emitter->labels++);
        emit_poll(emitter, position, onward);
        emit(emitter, "%s:", onward);
    }
}
