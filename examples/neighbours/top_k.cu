/* Keeping the K nearest vectors of each query. The compiler is given K, so that a list can live in
 * registers.
 *
 * Every array has rows of one entry per query, so neighbouring threads touch neighbouring words.
 * Thread T serves query T % queries, and reads every `stripes`-th row. It shares nothing with other
 * threads, which is why top_k_host.c can run the same code in a loop.
 *
 * A key has the bits of a distance above an index. No distance is negative, so keys sort as their
 * distances do, and ties go to the lower index. */
#ifdef __CUDACC__
#define KERNEL extern "C" __global__
#define HELPER static __device__ __forceinline__
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)
#endif

typedef unsigned long long key;
#define NO_KEY (~0ULL)

HELPER key key_of(float distance, unsigned index) {
    union {
        float real;
        unsigned bits;
    } as;
    as.real = distance > 0 ? distance : 0;
    return (key)as.bits << 32 | index;
}

HELPER void keep_if_near(key *list, key offered) {
    if (offered >= list[K - 1])
        return;
    for (unsigned rank = 0; rank < K; rank++) {
        key kept = list[rank];
        list[rank] = offered < kept ? offered : kept;
        offered = offered < kept ? kept : offered;
    }
}

HELPER float from_differences(const float *x, const float *q, unsigned dimension) {
    float sum = 0;
    for (unsigned i = 0; i < dimension; i++)
        sum += (x[i] - q[i]) * (x[i] - q[i]);
    return sum;
}

/* Adds a tile of `rows` vectors, from vector `first` on, to the lists. A score is -2 q.x.
 * Where it cancels the norms so nearly that rounding could be 1/256 of what is left, as in a tight
 * cluster away from the centre, the distance is worked out again the slow way. */
KERNEL void select_nearest(const float *scores, float *norms, const float *query_norms, key *lists,
                           unsigned first, unsigned rows, unsigned queries, unsigned stripes,
                           const float *vectors, const float *query_vectors, unsigned dimension) {
    unsigned thread = THREAD, threads = queries * stripes, query = thread % queries;
    if (thread >= threads)
        return;
    float query_norm = query_norms[query];
    /* The planted bug: a NaN makes it write to the index. That is sealed, so it faults. */
    if (query_norm != query_norm)
        norms[0] = query_norm;

    float doubtful = (float)(dimension + 3) / 32768;
    key list[K];
    for (unsigned rank = 0; rank < K; rank++)
        list[rank] = first ? lists[rank * threads + thread] : NO_KEY;
    for (unsigned row = thread / queries; row < rows; row += stripes) {
        float score = scores[(unsigned long long)row * queries + query];
        float both_norms = norms[first + row] + query_norm, distance = both_norms + score;
        if (distance < doubtful * both_norms)
            distance =
                from_differences(vectors + (unsigned long long)(first + row) * dimension,
                                 query_vectors + (unsigned long long)query * dimension, dimension);
        keep_if_near(list, key_of(distance, first + row));
    }
    for (unsigned rank = 0; rank < K; rank++)
        lists[rank * threads + thread] = list[rank];
}

/* From `rows` rows of keys to K rows for each stripe. */
KERNEL void merge_nearest(const key *keys, key *lists, unsigned rows, unsigned queries,
                          unsigned stripes) {
    unsigned thread = THREAD, threads = queries * stripes;
    if (thread >= threads)
        return;
    key list[K];
    for (unsigned rank = 0; rank < K; rank++)
        list[rank] = NO_KEY;
    for (unsigned at = thread; at < rows * queries; at += threads)
        keep_if_near(list, keys[at]);
    for (unsigned rank = 0; rank < K; rank++)
        lists[rank * threads + thread] = list[rank];
}
