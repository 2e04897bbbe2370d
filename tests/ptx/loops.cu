/* Loops of the shapes that the rewriter reasons about. What they reach depends on `n`, `a` and `b`.
 */
#define LOOP(name, ...)                                                             \
    extern "C" __global__ void name(const int *in, int *out, int n, int a, int b) { \
        extern __shared__ int tile[];                                               \
        int sum = 0;                                                                \
        __VA_ARGS__;                                                                \
        *out = sum;                                                                 \
    }
#define ROLLED _Pragma("unroll 1")

LOOP(rising, for (int i = 0; i < n; i++) sum += in[i * a + b])
LOOP(falling, ROLLED for (int i = n; i >= 0; i -= 3) sum += in[b - i * a])
LOOP(up_to, ROLLED for (unsigned i = 1; i <= n; i += 2) sum += in[i + b - 1])
LOOP(until_equal, ROLLED for (long i = 0; i != n; i++) sum += in[i * a])
LOOP(strided, ROLLED for (int i = 0; i < n; i += (a & 3) + 1) sum += in[i + b] * in[i + b + 2])
LOOP(walking, ROLLED for (const int *p = in + b; n--; p += a) sum += *p)
LOOP(by_bytes,
     ROLLED for (int i = 0; i < n; i++) sum += *(const int *)((const char *)in + i * a + 4 * b))
LOOP(wrapping, ROLLED for (unsigned i = 0; i < n; i++) sum += in[(i + b) * (a << 24) + i])
LOOP(shifted, ROLLED for (int i = 0; i < n; i++) sum += in[((i * a) >> 2) + b])
LOOP(masked, ROLLED for (int i = 0; i < n; i++) sum += in[(sum + i * a & 6) + b])
LOOP(swizzled, ROLLED for (int i = 0; i < n; i++) sum += in[(i * 4 ^ a) + b])
LOOP(nested,
     ROLLED for (int i = 0; i < n; i++) ROLLED for (int k = 0; k < 3; k++) sum += in[i * a + k * b])
LOOP(triangular,
     ROLLED for (int i = 0; i < n; i++) ROLLED for (int k = 0; k <= i; k++) sum += in[k * a + b])
LOOP(leaving, ROLLED for (int i = 0; i < n + 1000 && sum < a; i++) sum += in[i + b] & 2 | 1)
LOOP(skipping, ROLLED for (int i = 0; i < n; i++) if (i > a) sum += in[i - a - 1 + b])
LOOP(uneven, ROLLED for (int i = 0, k = b; i < n; i++, k += i & 1 ? a : 1) sum += in[k])
LOOP(indirect, for (int i = 0; i < n; i++) sum += in[(in[i] & 7) + a])
LOOP(in_shared, ROLLED for (int i = 0; i < n; i++) sum += tile[i * a + b]++)
